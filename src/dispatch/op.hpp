#pragma once

// The one entry point that every op's call goes through.

#include <tilewise/backend.hpp>
#include <tilewise/fused_ops.hpp>

#include <type_traits>

namespace tilewise {

/// Enters an op in the registry that `Backend::override_op` searches, and returns its id.
std::size_t register_op(std::string_view name, const std::type_info& override_type);

[[noreturn]] void fail_unimplemented(std::string_view op, const Backend& backend);

/// The active backend if `device` is one of its own, else the backend of that device.
const Backend& backend_for(Device device);

/// An op runs on the device of its first argument.
inline Device device_of(const Tensor& tensor) { return tensor.device(); }
inline Device device_of(const Tensors& tensors) { return tensors.front().device(); }
inline Device device_of(const fused::Attention& call) { return call.output.device(); }
inline Device device_of(const fused::NormGradients& grads) { return grads.input.device(); }
inline Device device_of(const fused::Update& update) { return update.parameter.device(); }

/// A kernel's threads must not be the first to read a tensor whose work was put off.
inline void settle(const Tensor& tensor) { tensor.storage()->settle(); }
inline void settle(const std::optional<Tensor>& tensor) {
  if (tensor) settle(*tensor);
}
void settle(const auto& /*other*/) {}

template <class Signature>
class Op;

/// An op's name and its default. The public function checks its arguments, then calls this. Define
/// it at namespace scope, as a `const`.
template <class Result, class... Args>
class Op<Result(Args...)> {
  using Answer = std::conditional_t<std::is_void_v<Result>, bool, std::optional<Result>>;
  using Override = std::function<Answer(Args...)>;

 public:
  /// A primitive has no default.
  explicit Op(std::string_view name, Result (*by_default)(Args...) = nullptr)
      : name_(name), default_(by_default), id_(register_op(name, typeid(Override))) {}

  Result operator()(Args... args) const {
    return on(device_of(std::get<0>(std::tie(args...))), args...);
  }

  Result on(Device device, Args... args) const {
    if constexpr (std::is_void_v<Result>) (settle(args), ...);
    const Backend& active = backend_for(device);
    for (const Backend* backend = &active; backend != nullptr; backend = backend->fallback()) {
      const auto* const kernel = static_cast<const Override*>(backend->find(id_));
      if (kernel == nullptr) continue;
      if (Answer answer = (*kernel)(args...)) {
        if constexpr (std::is_void_v<Result>) {
          return;
        } else {
          return *std::move(answer);
        }
      }
    }
    if (default_ == nullptr) fail_unimplemented(name_, active);
    return default_(args...);
  }

 private:
  std::string_view name_;
  Result (*default_)(Args...);
  std::size_t id_;
};

template <class Result, class... Args>
Op(std::string_view, Result (*)(Args...)) -> Op<Result(Args...)>;

}  // namespace tilewise
