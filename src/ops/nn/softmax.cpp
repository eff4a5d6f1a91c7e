#include "ops/nn/softmax.hpp"
#include "ops/block_floats.hpp"

#include <tilewise/ops/nn.hpp>
#include <tilewise/ops/reductions.hpp>

#include "ops/reductions/reduce.hpp"

namespace tilewise {
namespace {

/// `output` may be `input`.
const Op softmax_op(
    "softmax", +[](const Tensor& output, const Tensor& input, int64_t dim, bool logarithm) {
      const auto [largest, total] = softmax_parts(input, dim);
      if (logarithm) compute_into(total, {total}, instruction<Opcode::log>);
      compute_into(output, {input, largest, total},
                   [&](const Expr& x, const Expr& top, const Expr& rest) {
                     return logarithm ? x - top - rest : (x - top).apply(Opcode::exp) / rest;
                   });
    });

/// Fills `input_grad` from the result of the op and its gradient.
const Op softmax_backward_op(
    "softmax_backward", +[](const Tensor& input_grad, const Tensor& grad, const Tensor& output,
                            int64_t dim, bool logarithm) {
      const DType wide = compute_type(output.dtype());
      const Tensor terms = logarithm ? grad
                                     : compute_into(new_ordered_like("softmax", output, wide),
                                                    {grad, output}, instruction<Opcode::mul>);
      compute_into(input_grad, {grad, output, sum(terms, dim, true, wide)},
                   [&](In g, In y, In total) {
                     return logarithm ? g - y.apply(Opcode::exp) * total : (g - total) * y;
                   });
    });

Tensor softmax_as(std::string_view op, const Tensor& input, int64_t dim, std::optional<DType> dtype,
                  bool logarithm) {
  if (is_packed(input))
    return via_floats(
        input, [&](const Tensor& x) { return softmax_as(op, x, dim, dtype, logarithm); }, dtype);
  const int axis = resolve_dim(op, input.shape(), dim);
  require_float(op, dtype.value_or(input.dtype()));
  Tensor output = new_tensor(op, input.shape().sizes(), dtype.value_or(input.dtype()),
                             input.layout(), input.device());
  if (output.dtype() != input.dtype()) transfer(output, input);
  if (output.numel() > 0)
    softmax_op(output, output.dtype() != input.dtype() ? output : input, axis, logarithm);
  if (Recorder recorder(op, {input}); recorder) {
    recorder.finish(
        output, [axis, logarithm, y = recorder.save(output)](const Tensor& grad, Inputs& inputs) {
          inputs.add(0, softmax_backward(grad, y, axis, logarithm));
        });
  }
  return output;
}

}  // namespace

std::array<Tensor, 2> softmax_parts(const Tensor& input, int64_t dim) {
  const Reducing reducing("softmax", input, dim);
  const Tensor largest = reducing.temporary(compute_type(input.dtype()));
  const Tensor total = reducing.temporary(largest.dtype());
  reducing.run({.kind = Reduction::Kind::exp_sum}, &largest, &total);
  // As in PyTorch, an infinite maximum makes the whole row NaN.
  compute_into(total, {total, largest},
               [](const Expr& rest, const Expr& top) { return rest + top * 0; });
  return {largest, total};
}

Tensor softmax_backward(const Tensor& grad_output, const Tensor& output, int64_t dim,
                        bool logarithm) {
  constexpr std::string_view op = "softmax_backward";
  const NoGrad no_grad;
  if (is_packed(output))
    return via_floats(
        output, [&](const Tensor& y) { return softmax_backward(grad_output, y, dim, logarithm); });
  require_float(op, output.dtype());
  if (grad_output.shape() != output.shape())
    fail(op, "grad_output must have the output's shape {}, not {}", text(output.shape()),
         text(grad_output.shape()));
  common_device(op, {output, grad_output});
  const int axis = resolve_dim(op, output.shape(), dim);
  Tensor input_grad = new_like(op, output, output.shape().sizes());
  if (output.numel() > 0)
    softmax_backward_op(input_grad, grad_output.to({output.dtype(), output.device()}), output, axis,
                        logarithm);
  return input_grad;
}

Tensor softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  return softmax_as("softmax", input, dim, dtype, false);
}

Tensor log_softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  return softmax_as("log_softmax", input, dim, dtype, true);
}

}  // namespace tilewise
