#pragma once

#include "backends/cpu/rows/row_plan.hpp"
#include "backends/reducers.hpp"

namespace tilewise::cpu {

/// The two results of a `Reducer` for each row of a chunk, as arrays of 8-byte values.
struct Partials {
  std::byte* first;
  std::byte* second;
};

/// Reduces each row of a panel. The offsets of a row are in the source and in the partials; those
/// of a cell are in the source, and its index less `first_index`. The panel that comes next is
/// `next_panel` bytes on.
using FoldKernel = void (*)(const Panel& panel, const std::byte* src, int64_t first_index,
                            Partials out, int64_t next_panel);

/// For a narrow float, in vectors of `vector_lanes()`; or in segments of any length for int32, an
/// accumulator type, or a product of float32.
FoldKernel fold_kernel(Reduction::Kind kind, DType dtype, bool horizontal);

/// Adds parts of `added` elements to `rows` results of `count`.
using MergeKernel = void (*)(Partials totals, double count, Partials parts, double added,
                             int64_t rows);
MergeKernel merge_kernel(Reduction::Kind kind, DType accumulator);

}  // namespace tilewise::cpu
