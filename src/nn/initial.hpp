#pragma once

#include <tilewise/ops.hpp>

namespace tilewise::nn {

/// Uniform from `-bound` to `bound`.
inline Tensor uniform(const Shape& shape, double bound) {
  return (rand(shape) -= 0.5) *= 2 * bound;
}

}  // namespace tilewise::nn
