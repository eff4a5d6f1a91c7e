#pragma once

// How kernels that work along some dims read any layout. A "row" is one index of the other dims,
// and its "cells" are the indices of those dims. An element is at a row's offset plus a cell's.
//
// A vector's lanes go along whichever is contiguous in memory. If that is the cells, the work is
// "horizontal": a vector holds cells of one row. Otherwise it holds one cell of several rows.

#include "backends/cpu/copy/block_move.hpp"
#include "layout/chunk_grid.hpp"

namespace tilewise::cpu {

/// Up to a vector of consecutive rows or cells, with an offset in bytes for each of three views.
struct Segment {
  std::array<int64_t, 3> at;
  int64_t lanes;
};

struct Segments {
  /// `width` lanes at a time where every view is contiguous or constant, else one. Those that are
  /// full come first; otherwise the order is that of memory.
  Segments(const JointViews& views, std::span<const int> itemsizes, int width);

  std::span<const Segment> full() const { return std::span(all).first(full_count); }
  std::span<const Segment> partial() const { return std::span(all).subspan(full_count); }

  std::vector<Segment> all;
  std::size_t full_count = 0;
  int64_t elements = 0;
};

/// Kernels take this many row segments together where they can: in tiles those share cache lines,
/// and their sums hide each other's latency.
inline constexpr int band_rows = 4;

/// From one part of a job to the next, in bytes: in the source, and in the destination.
using Distances = std::array<int64_t, 2>;

/// Some rows by some cells: what a kernel gets in one call.
struct Panel {
  Segments rows;
  Segments cells;

  int64_t footprint() const {
    return static_cast<int64_t>((rows.all.size() + cells.all.size()) * sizeof(Segment));
  }
};

/// The axes of some views that are in `dims`, and the rest, each set coalesced and with base 0 or,
/// where coalescing has turned an axis round, with that shift.
struct RowsAndCells {
  RowsAndCells(const JointViews& views, std::uint64_t dims);

  JointViews rows;
  JointViews cells;
};

/// The length of the first view's innermost axis if all the views are contiguous along it, else 0.
int64_t contiguous_lanes(std::span<const View> views);

/// The view that has the axes of both.
View joined(View outer, const View& inner);

/// A grid of chunks of at most `elements` rows or cells, shaped for the first view.
ChunkGrid grid_of(const JointViews& views, std::span<const int> itemsizes, int64_t elements);

/// The elements of the grid's largest chunk.
inline int64_t largest_chunk(const ChunkGrid& grid, const View& view) {
  return grid.chunk(view, 0).volume();
}

}  // namespace tilewise::cpu
