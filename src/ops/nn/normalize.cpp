#include "ops/nn/normalize.hpp"

#include <tilewise/ops/creation.hpp>
#include <tilewise/ops/movement.hpp>

namespace tilewise {

void check_parameters(std::string_view op, const Tensor& input, const Ints& sizes,
                      const OptionalTensor& weight, const OptionalTensor& bias) {
  common_device(op, {input, or_none(weight), or_none(bias)});
  for (const auto& [what, tensor] : {std::pair("weight", &weight), std::pair("bias", &bias)}) {
    if (!*tensor) continue;
    require_float(op, (*tensor)->dtype());
    if ((*tensor)->shape().sizes() != sizes) {
      fail(op, "the {} must have shape {}, not {}", what, text(sizes), text((*tensor)->shape()));
    }
  }
}

Tensor or_constant(const OptionalTensor& tensor, int value, const Ints& sizes) {
  return tensor ? reshape(tensor->to(Layout::row_major()), sizes) : full({}, value, Device::cpu());
}

Tensor normalize(const Tensor& output, const Tensor& input, const Tensor& mean, const Tensor& rstd,
                 const Tensor& weight, const Tensor& bias) {
  const Tensor high = mean.to(compute_type(input.dtype()));
  const Tensor low = compute_into(empty_like(mean), {mean, high}, instruction<Opcode::sub>);
  return compute_into(output, {input, high, low, rstd, weight, bias},
                      [](const Expr& x, const Expr& m, const Expr& rest, const Expr& r,
                         const Expr& w, const Expr& b) { return (x - m - rest) * r * w + b; });
}

Tensor inverse_deviation(const Tensor& variance, double eps) {
  return compute_into(variance, {variance},
                      [&](const Expr& v) { return (v + eps).apply(Opcode::rsqrt); });
}

std::array<Tensor, 2> moments(std::string_view op, const Tensor& input, const Ints& dims) {
  const Reducing reducing(op, input, dims);
  std::array results{reducing.temporary(float64), reducing.temporary(float64)};
  reducing.run({.kind = Reduction::Kind::moments, .divisor = static_cast<double>(reducing.count())},
               results.data(), &results[1]);
  return results;
}

fused::NormGradients norm_gradients(const Tensor& grad, const Tensor& input_grad, const Ints& sizes,
                                    const std::array<bool, 3>& wanted) {
  const auto room = [&](bool is_wanted) -> OptionalTensor {
    if (!is_wanted) return std::nullopt;
    const Options wide(compute_type(input_grad.dtype()), input_grad.device());
    return grad.numel() > 0 ? empty(sizes, wide) : zeros(sizes, wide);
  };
  return {grad, input_grad, wanted[0], room(wanted[1]), room(wanted[2])};
}

}  // namespace tilewise
