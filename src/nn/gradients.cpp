// What is done to all gradients of a model between the backward pass and the step.

#include <tilewise/ops.hpp>
#include <tilewise/optim.hpp>

#include "ops/reductions/reduce.hpp"

#include <cmath>
#include <set>

namespace tilewise::optim {
namespace {

Tensor norm_of(const Tensor& grad, double order) {
  const auto exact = [&] { return norm(grad, order, {}, false, float64).to(Layout::row_major()); };
  if (order != 2 || !grad.device().is_host()) return exact();
  // Moments are taken straight from memory, and merged in float64.
  const Reducing reducing("clip_grad_norm_", grad, {}, false);
  const Tensor mean = reducing.temporary(float64);
  const Tensor squares = reducing.temporary(float64);
  reducing.run({.kind = Reduction::Kind::moments}, &mean, &squares);
  const double quick =
      std::sqrt(squares.item().as<double>() +
                std::pow(mean.item().as<double>(), 2) * static_cast<double>(grad.numel()));
  return std::isfinite(quick) ? full({}, quick, {float64, grad.device()}) : exact();
}

}  // namespace

void zero_grad(const Tensors& parameters, bool set_to_none) {
  for (const Tensor& parameter : parameters) {
    if (set_to_none) parameter.set_grad(std::nullopt);
    if (const OptionalTensor grad = parameter.grad()) grad->fill_(0);
  }
}

Tensor clip_grad_norm_(const Tensors& parameters, double max_norm, double norm_type,
                       bool error_if_nonfinite) {
  if (!(max_norm >= 0)) fail("clip_grad_norm_", "max_norm must be at least 0, not {}", max_norm);
  if (!(norm_type > 0)) fail("clip_grad_norm_", "norm_type must be above 0, not {}", norm_type);
  Tensors grads;
  Tensors norms;
  std::set<const void*> seen;
  DType dtype = float32;
  for (const Tensor& parameter : parameters) {
    const OptionalTensor grad = parameter.grad();
    if (!grad || grad->numel() == 0 || !seen.insert(parameter.id()).second) continue;
    require_writable("clip_grad_norm_", *grad);
    norms.push_back(norm_of(grads.emplace_back(*grad), norm_type));
    norms.back() = norms.back().to(norms[0].device());
    dtype = promote_types(dtype, grad->dtype());
  }
  const Tensor total = norms.empty() ? zeros({}) : norm(stack(norms), norm_type);
  const auto size = total.item().as<double>();
  if (error_if_nonfinite && !std::isfinite(size))
    fail<GradientError>("clip_grad_norm_", "the norm of the gradients is {}", size);
  if (const double factor = max_norm / (size + 1e-6); !(factor >= 1)) {
    for (const Tensor& grad : grads) grad *= factor;
  }
  return total.to(dtype);
}

}  // namespace tilewise::optim
