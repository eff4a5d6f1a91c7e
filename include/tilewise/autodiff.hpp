#pragma once

// Gradients. `Tensor` has the rest: `requires_grad_`, `backward`, `grad` and `detach`.

#include <tilewise/value.hpp>

namespace tilewise {

/// Whether this thread's ops are recorded for a backward pass. At first they are.
bool is_grad_enabled();
/// Returns what it was before.
bool set_grad_enabled(bool enabled);

/// Records none of this thread's ops until the end of the scope.
class NoGrad {
 public:
  NoGrad() : before_(set_grad_enabled(false)) {}
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  ~NoGrad() { set_grad_enabled(before_); }

 private:
  bool before_;
};

/// The gradient of the sum of `outputs`, weighted by `grad_outputs`, for each of `inputs`. No
/// `grad` is changed. An input that the outputs do not depend on is an error, or with
/// `allow_unused` has no gradient.
OptionalTensors grad(const Tensors& outputs, const Tensors& inputs,
                     const OptionalTensors& grad_outputs = {}, bool retain_graph = false,
                     bool allow_unused = false);

}  // namespace tilewise
