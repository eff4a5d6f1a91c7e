#pragma once

// Ops that write an element for each that they read, and need to know its row.

#include <tilewise/primitives.hpp>

#include "backends/cpu/rows/row_plan.hpp"

namespace tilewise::cpu {

/// One call of a kernel. A segment's offsets are in the source, the destination, and the op's table
/// of float32 parameters.
struct PanelCall {
  const Panel& panel;
  const std::byte* src;
  std::byte* dst;
  int64_t table_offset;
  /// Room for a float32 vector for each cell of a band, if the kernel gets whole rows.
  float* buffer;
  bool streams;
  Distances next_panel;
  int64_t next_job;
  /// Which of `RowMap::spans` the panel is in.
  int64_t span;
};

struct RowMap {
  using Kernel = void (*)(const PanelCall& call, const void* arguments);

  std::uint64_t dims;
  /// For a dtype, and whether it is horizontal.
  Kernel (*select)(DType, bool);
  const void* arguments;
  /// Where each element's parameters are in a table. It varies along the rows or the cells alone.
  std::optional<View> table;
  /// If not, rows may be cut, and horizontal cells come as runs longer than a vector.
  bool needs_whole_rows;
  /// The bytes of a copy that would take as long as one element.
  int work;
  /// The bytes that the whole job, of which this may be a part, reads and writes.
  int64_t traffic;
  /// If the source is in cache already, how many bytes on that of the next part is, to be fetched.
  int64_t next_job = 0;
  /// For a kernel that adds to sums: the panels make up at most this many spans, each of which is
  /// run in order on one thread.
  int64_t spans = 0;
  primitives::Continuation then;
};

constexpr std::uint64_t bits_from(int64_t first) { return ~std::uint64_t{0} << first; }

/// Runs the kernel over `src`, which has the dtype of `dst` and may be it. `dst` is a new tensor or
/// a part of one. Returns false, with nothing done, if whole rows are too long for a buffer.
bool run_rows(const primitives::Operand& dst, const primitives::Operand& src, const RowMap& map);

}  // namespace tilewise::cpu
