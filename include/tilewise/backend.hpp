#pragma once

#include <functional>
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
  Backend(std::string name, const Backend* fallback)
      : name_(std::move(name)), fallback_(fallback) {}

  const std::string& name() const { return name_; }
  const Backend* fallback() const { return fallback_; }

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
  std::vector<std::shared_ptr<const void>> overrides_;
};

/// Makes a backend usable by name, for the rest of the process.
void register_backend(Backend backend);

/// The names of the backends that are usable here.
std::vector<std::string> backends();

/// The backend that this thread's ops run on: "cpu" outside any `BackendScope`.
const Backend& active_backend();

/// Runs this thread's ops on the named backend until the end of the scope.
class BackendScope {
 public:
  explicit BackendScope(std::string_view name);
  BackendScope(const BackendScope&) = delete;
  BackendScope& operator=(const BackendScope&) = delete;
  ~BackendScope();
};

}  // namespace tilewise
