#pragma once

#include <tilewise/view.hpp>

#include <optional>

namespace tilewise {

/// Slices, selects and a permutation, which make one view from another.
class Selection {
 public:
  /// The one that gives `part` from `whole`, if there is one. `whole` is the view of a new tensor,
  /// with its dims in any order.
  static std::optional<Selection> find(const View& whole, const View& part);

  /// The same selection of a view that has the extents of the whole.
  View applied_to(View view) const;

 private:
  struct Range {
    int dim;  // Of the whole, or -1 for a dim of one index.
    int64_t count;
    int64_t step;
  };

  Ints start_;
  SmallVector<Range, 6> ranges_;
};

}  // namespace tilewise
