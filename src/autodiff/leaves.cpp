// The methods of a tensor that concern its own gradient.

#include <tilewise/autodiff.hpp>

#include "autodiff/node.hpp"
#include "core/check.hpp"

namespace tilewise {

using autodiff::Links;

bool Tensor::is_leaf() const {
  const auto& node = Links::node(*this);
  return !node || node->is_leaf;
}

const Tensor& Tensor::requires_grad_(bool requires_grad) const {
  if (requires_grad == this->requires_grad()) return *this;
  require_float("requires_grad_", dtype());
  if (!is_leaf()) {
    fail<GradientError>("requires_grad_", "the tensor of shape {} is not a leaf; detach it",
                        text(shape()));
  }
  requires_grad ? Links::unfreeze(*this) : Links::freeze(*this);
  return *this;
}

OptionalTensor Tensor::grad() const {
  const auto& node = Links::any_node(*this);
  if (!node) return std::nullopt;
  const std::scoped_lock lock(node->mutex);
  return node->grad;
}

void Tensor::set_grad(const OptionalTensor& grad) const {
  if (grad && (grad->shape() != shape() || grad->dtype() != autodiff::gradient_type(dtype()))) {
    fail("grad", "it must be {} of shape {} like the tensor, not {} of shape {}",
         name(autodiff::gradient_type(dtype())), text(shape()), name(grad->dtype()),
         text(grad->shape()));
  }
  if (grad && grad->device() != device())
    fail("grad", "it must be on {} like the tensor, not on {}", device().name(),
         grad->device().name());
  if (grad && !Links::any_node(*this)) requires_grad_().requires_grad_(false);
  const auto& node = Links::any_node(*this);
  if (!node) return;
  OptionalTensor replaced = grad;
  if (grad && grad->requires_grad()) replaced = grad->detach();
  const std::scoped_lock lock(node->mutex);
  std::swap(node->grad, replaced);
}

void Tensor::retain_grad() const {
  const auto& node = Links::node(*this);
  if (!node) {
    fail<GradientError>("retain_grad", "the tensor of shape {} does not require a gradient",
                        text(shape()));
  }
  node->keeps_grad = true;
}

void Tensor::set_data(const Tensor& data) const {
  if (!is_leaf()) {
    fail<GradientError>("set_data", "the tensor of shape {} is not a leaf", text(shape()));
  }
  if (requires_grad()) require_float("set_data", data.dtype());
  storage()->settle_readers();
  Links::replace_elements(*this, data);
}

}  // namespace tilewise
