#pragma once

#include "layout/boxes.hpp"

namespace tilewise {

/// Cuts coalesced views into chunks that fit a cache and are made of long runs on every side.
/// Chunks differ only in their base offsets and in which far edges they touch: their "kind". So
/// whatever is worked out for one chunk serves all of its kind.
class ChunkGrid {
 public:
  static constexpr std::size_t most_views = 8;
  using Offsets = std::array<int64_t, most_views>;

  struct Side {
    int itemsize = 1;
    /// How long this side's runs should be, relative to the others'. At 0 they do not matter.
    int weight = 1;
    /// Runs of fewer bytes than this grow first, whatever the weights.
    int least_run = 128;
    /// The same, for runs that would not start on cache lines in every chunk.
    int least_unaligned_run = 0;
  };

  /// The elements of a chunk. It has more than `most` only if `smallest_chunk` has.
  struct Budget {
    int64_t usual;
    int64_t most;
  };

  /// Chunks are walked in the memory order of `views[lead]`.
  ChunkGrid(std::span<const View> views, std::span<const Side> sides, Budget budget, int lead);

  /// The elements of the smallest possible chunk: one period of each axis.
  static int64_t smallest_chunk(std::span<const View> views);

  int64_t count() const { return count_; }
  int kinds() const { return 1 << ragged_axes_; }

  /// Every chunk of this view is a multiple of this many bytes from the first.
  int64_t common_stride(std::size_t view) const;

  /// The first chunk of `view`, with the extents of this kind.
  View chunk(View view, int kind) const;

  class Cursor {
   public:
    Cursor(const ChunkGrid& grid, int64_t chunk);

    /// The distance in bytes from the first chunk to this one.
    int64_t offset(std::size_t view) const { return offsets_[view]; }
    int kind() const { return kind_; }
    /// Moves to the next chunk, or from the last to the first.
    void advance();

   private:
    void move(std::size_t loop, int64_t index);

    const ChunkGrid* grid_;
    Ints indices_;
    Offsets offsets_{};
    int kind_ = 0;
  };

 private:
  struct Loop {
    int dim;
    int64_t block;
    int64_t count;
    int last_kind;  // The bit of the kind that the last index sets, or 0 if it is a full block.
    Offsets strides;
  };

  std::vector<Loop> loops_;  // Innermost first.
  int64_t count_ = 1;
  int ragged_axes_ = 0;
};

}  // namespace tilewise
