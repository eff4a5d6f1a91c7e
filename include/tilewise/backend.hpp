#pragma once

#include <tilewise/device.hpp>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <typeinfo>
#include <vector>

namespace tilewise {

/// A set of overrides. An op runs the active backend's override, then that of each backend it
/// falls back to, until one takes the call. If none does, the op's default runs.
class Backend {
 public:
  /// `fallback` names a registered backend.
  explicit Backend(std::string name, std::string_view fallback = "cpu");
  /// `fallback` outlives this backend, or is null for a backend that implements every primitive.
  Backend(std::string name, const Backend* fallback);

  const std::string& name() const { return name_; }
  const Backend* fallback() const { return fallback_; }

  /// The devices whose tensors it runs ops on: those of its fallback, or the host.
  const std::vector<Device>& devices() const { return devices_; }
  /// Makes this the backend of accelerators. Their drivers live as long as the process.
  Backend& set_devices(std::vector<Device> devices) {
    devices_ = std::move(devices);
    return *this;
  }

  /// Overrides the op called `op`. `kernel` takes the op's arguments, checked and with dims made
  /// non-negative, and returns an optional result: `std::nullopt` declines the call. For an op with
  /// no result it returns whether it took the call. Throws `ValueError` if no op has this name and
  /// signature.
  template <class Kernel>
  Backend& override_op(std::string_view op, Kernel kernel) {
    using Function = decltype(std::function(kernel));
    install(op, typeid(Function), std::make_shared<const Function>(std::move(kernel)));
    return *this;
  }

  /// The `std::function` that overrides the op with this id, or null.
  const void* find(std::size_t op_id) const {
    return op_id < overrides_.size() ? overrides_[op_id].get() : nullptr;
  }

 private:
  void install(std::string_view op, const std::type_info& type, std::shared_ptr<const void> kernel);

  std::string name_;
  const Backend* fallback_;
  std::vector<Device> devices_;
  std::vector<std::shared_ptr<const void>> overrides_;
};

/// Makes a backend usable by name, for the rest of the process.
void register_backend(Backend backend);

/// Loads a plug-in: a shared library that defines `tilewise_plugin`. Those that come with Tilewise
/// load by themselves when they are first named.
void load_backend(const std::filesystem::path& path);

/// The names of the backends that are usable here.
std::vector<std::string> backends();

/// The backends that come with Tilewise and are not usable here, each with the reason.
std::map<std::string, std::string> unusable_backends();

/// The backend that this thread's ops run on: "cpu" outside any `BackendScope`.
const Backend& active_backend();

/// Until the end of the scope, runs this thread's ops on the named backend, and makes new tensors
/// on its first device. Tensors on other devices stay with their own backends.
class BackendScope {
 public:
  explicit BackendScope(std::string_view name);
  BackendScope(const BackendScope&) = delete;
  BackendScope& operator=(const BackendScope&) = delete;
  ~BackendScope();
};

}  // namespace tilewise

/// Defined by a plug-in. It registers a backend, or throws an exception that says why it cannot.
extern "C" [[gnu::visibility("default")]] void tilewise_plugin();
