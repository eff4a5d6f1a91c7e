#pragma once

#include <tilewise/dtype.hpp>

#include <limits>

namespace tilewise {

/// A long sum in one of these would stall, and so is kept in float32.
constexpr bool is_half_float(DType dtype) { return dtype == bfloat16 || dtype == float16; }

/// Whether kernels load this dtype straight into float32 lanes.
constexpr bool is_narrow_float(DType dtype) { return dtype == float32 || is_half_float(dtype); }

constexpr double largest_finite(DType dtype) {
  if (dtype == float16) return 65504;
  if (dtype == bfloat16 || is_block_float(dtype)) return 0x1.FEp127;
  return dtype == float32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
}

}  // namespace tilewise
