#pragma once

#include <tilewise/view.hpp>

namespace tilewise {

/// Cuts an index space into boxes that are compact in the memory of one view. Unlike the chunks of
/// a `ChunkGrid` they keep their dims, so any view of the same extents can be cut alike.
class Parts {
 public:
  /// Parts have about `elements`, or more if the dims in the bit set `whole` need it.
  Parts(const View& view, std::uint64_t whole, int64_t elements);

  int64_t count() const { return count_; }
  View of(View view, int64_t part) const;
  /// The index at which a part of a view of `extents` starts.
  Ints start(const Ints& extents, int64_t part) const;

 private:
  struct Cut {
    int dim;
    int64_t step;
  };
  SmallVector<Cut, 6> cuts_;  // Innermost first.
  int64_t count_ = 1;
};

}  // namespace tilewise
