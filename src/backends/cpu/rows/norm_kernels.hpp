#pragma once

#include "backends/cpu/rows/row_map.hpp"

namespace tilewise::cpu {

/// Its argument is a `bool`: whether to give the logarithm.
RowMap::Kernel softmax_kernel(DType dtype, bool horizontal);

/// The table is by cell.
struct LayerNormArguments {
  const std::byte* weight;  // Or null.
  const std::byte* bias;    // Or null.
  float eps;
  bool centred;
};
RowMap::Kernel layer_norm_kernel(DType dtype, bool horizontal);

/// `(x - centre) * scale + shift`, with a table by row.
struct AffineArguments {
  const std::byte* centre;
  const std::byte* scale;
  const std::byte* shift;
  const std::byte* gain = nullptr;
  int64_t second = 0;
};
RowMap::Kernel affine_kernel(DType dtype, bool horizontal);
/// The same, plus `gain` times the source that lies `second` bytes after the first.
RowMap::Kernel affine_of_two_kernel(DType dtype, bool horizontal);

}  // namespace tilewise::cpu
