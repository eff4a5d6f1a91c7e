#pragma once

// The backward passes of softmax and the norms. The source is the forward op's result or input, and
// the gradient lies as it does, `grad` bytes on.

#include "backends/cpu/rows/row_map.hpp"

namespace tilewise::cpu {

struct SoftmaxGradientArguments {
  int64_t grad;
  bool logarithm;
};
RowMap::Kernel softmax_gradient_kernel(DType dtype, bool horizontal);

/// Two tables of float32 sums for each span: of the gradient times the centred input, and of the
/// gradient.
struct SpanSums {
  std::byte* data;
  int64_t table_bytes;

  std::byte* of(int64_t span, int table) const { return data + (2 * span + table) * table_bytes; }
};

/// Only horizontal. The tables are by cell, and the centred input is scaled too.
struct LayerNormGradientArguments {
  int64_t grad;
  const std::byte* weight;  // Or null.
  float eps;
  bool centred;
  SpanSums sums;
};
RowMap::Kernel layer_norm_gradient_kernel(DType dtype, bool horizontal);

/// It writes only the sums. The tables are by row.
struct RowSumsArguments {
  int64_t grad;
  const std::byte* centre;
  SpanSums sums;
};
RowMap::Kernel row_sums_kernel(DType dtype, bool horizontal);

}  // namespace tilewise::cpu
