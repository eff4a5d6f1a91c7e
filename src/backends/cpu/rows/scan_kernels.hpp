#pragma once

#include "backends/cpu/rows/row_plan.hpp"

namespace tilewise::cpu {

/// Scans each of `rows` from one axis to the other, in vectors of `vector_lanes()`. If it is
/// horizontal, each 16 indices of the axes are contiguous.
using ScanKernel = void (*)(const Segments& rows, const std::byte* src, const Axis& from,
                            std::byte* dst, const Axis& to);

/// For a float dtype, or one of 64 bits.
ScanKernel scan_kernel(DType dtype, bool horizontal);

}  // namespace tilewise::cpu
