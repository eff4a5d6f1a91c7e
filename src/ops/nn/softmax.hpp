#pragma once

#include <tilewise/tensor.hpp>

namespace tilewise {

/// The maximum along `dim`, and the sum of `exp(input - maximum)`: row-major, in the input's
/// compute type, and with the dim kept.
std::array<Tensor, 2> softmax_parts(const Tensor& input, int64_t dim);

}  // namespace tilewise
