#include <tilewise/ops/nn.hpp>

#include "ops/block_floats.hpp"
#include "ops/creation/series.hpp"
#include "ops/elementwise.hpp"

namespace tilewise {

Tensor dropout(const Tensor& input, double p, bool training) {
  if (is_packed(input))
    return via_floats(input, [&](const Tensor& x) { return dropout(x, p, training); });
  require_probability("dropout", p);
  if (!training || p == 0) return input;
  require_float("dropout", input.dtype());
  const primitives::Series series = dropout_series("dropout", p);
  // The backward pass holds on to this. Halves are the smallest elements that kernels read
  // directly.
  const DType half = input.dtype() == float16 ? float16 : bfloat16;
  const Tensor kept =
      generate(new_tensor("dropout", input.shape().sizes(), half, input.layout(), input.device()),
               float32, series);
  const double gain = p < 1 ? 1 / (1 - p) : 0;
  return elementwise(
      "dropout", on_floats, {input, kept}, std::nullopt,
      [&](In x, In keep) { return x * (keep * gain); },
      [&](In g, In, In, In keep) { return g * (keep * gain); });
}

}  // namespace tilewise
