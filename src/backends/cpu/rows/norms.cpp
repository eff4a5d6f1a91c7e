// Softmax and layer norm, forwards and backwards.

#include "backends/cpu/dense.hpp"
#include "backends/cpu/machine.hpp"
#include "backends/cpu/rows/norm_kernels.hpp"
#include "backends/cpu/rows/span_totals.hpp"
#include "core/arithmetic.hpp"

namespace tilewise::cpu {
namespace {

int64_t bytes_of(const Tensor& tensor) { return tensor.numel() * itemsize(tensor.dtype()); }

View table_by_cell(const Tensor& input, int64_t count) {
  return repeated_view(dense_view(Ints(input.shape().end() - count, input.shape().end())),
                       input.shape().sizes());
}

}  // namespace

bool softmax(const Tensor& output, const Tensor& input, int64_t dim, bool logarithm) {
  return is_narrow_float(input.dtype()) && run_rows(output, input,
                                                    {.dims = std::uint64_t{1} << dim,
                                                     .select = softmax_kernel,
                                                     .arguments = &logarithm,
                                                     .table = std::nullopt,
                                                     .needs_whole_rows = true,
                                                     .work = 32,
                                                     .traffic = 2 * bytes_of(input)});
}

bool softmax_backward(const Tensor& input_grad, const Tensor& grad, const Tensor& output,
                      int64_t dim, bool logarithm) {
  if (!is_narrow_float(output.dtype())) return false;
  const Tensor y = laid_out_as(output, input_grad);
  const Tensor g = laid_out_as(grad, input_grad);
  const SoftmaxGradientArguments arguments{Operand(g).base() - Operand(y).base(), logarithm};
  return run_rows(input_grad, y,
                  {.dims = std::uint64_t{1} << dim,
                   .select = softmax_gradient_kernel,
                   .arguments = &arguments,
                   .table = std::nullopt,
                   .needs_whole_rows = true,
                   .work = 16,
                   .traffic = 3 * bytes_of(y)});
}

bool layer_norm(const Tensor& output, const Tensor& input, int64_t count,
                const OptionalTensor& weight, const OptionalTensor& bias, double eps, bool centred,
                const primitives::Continuation& then) {
  if (!is_narrow_float(input.dtype())) return false;
  const Dense weights = Dense::floats(weight);
  const Dense biases = Dense::floats(bias);
  const LayerNormArguments arguments{weights.data(), biases.data(), static_cast<float>(eps),
                                     centred};
  return run_rows(output, input,
                  {.dims = bits_from(input.ndim() - count),
                   .select = layer_norm_kernel,
                   .arguments = &arguments,
                   .table = table_by_cell(input, count),
                   .needs_whole_rows = true,
                   .work = 20,
                   .traffic = 2 * bytes_of(input),
                   .then = then});
}

bool layer_norm_backward(const fused::NormGradients& grads, const Tensor& input, int64_t count,
                         const OptionalTensor& weight, double eps, bool centred) {
  if (!is_narrow_float(input.dtype()) || lowest_stride(grads.input.view().axes.back()) != 1)
    return false;
  const Tensor x = laid_out_as(input, grads.input);
  const Tensor g = laid_out_as(grads.output, grads.input);
  const Dense weights = Dense::floats(weight);
  const View table = table_by_cell(input, count);
  const int64_t cells = without_repeats(table).volume();
  const int64_t rows = input.numel() / cells;
  // Enough for the threads to share, and so that no float32 sum gets long.
  const int64_t spans =
      std::max(ceil_div(rows, 256), std::min({int64_t{32}, rows / 32, input.numel() / 16384}));
  const SpanTotals totals(spans, cells);
  const LayerNormGradientArguments arguments{Operand(g).base() - Operand(x).base(), weights.data(),
                                             static_cast<float>(eps), centred, totals.sums()};
  if (!run_rows(grads.input, x,
                {.dims = bits_from(input.ndim() - count),
                 .select = layer_norm_gradient_kernel,
                 .arguments = &arguments,
                 .table = table,
                 .needs_whole_rows = true,
                 .work = 32,
                 .traffic = 3 * bytes_of(x),
                 .spans = spans})) {
    return false;
  }
  totals.write(0, grads.weight);
  totals.write(1, grads.bias);
  return true;
}

}  // namespace tilewise::cpu
