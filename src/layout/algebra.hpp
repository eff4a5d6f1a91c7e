#pragma once

// Operations on views. They know no storage and check no argument.

#include <tilewise/layout.hpp>
#include <tilewise/view.hpp>

#include <optional>

namespace tilewise {

/// Rewrites an axis with the fewest digits and the smallest origin, so that equal maps compare
/// equal and most axes become plain. Returns what must be added to the view's base.
int64_t normalize(Axis& axis);

/// The distance from one index to the next within a face.
inline int64_t lowest_stride(const Axis& axis) {
  return axis.is_plain() ? axis.stride() : axis.step * axis.strides[0];
}

/// Whether each 16 indices from a multiple of 16 are contiguous.
inline bool runs_in_faces(const Axis& axis) {
  return lowest_stride(axis) == 1 &&
         (axis.is_plain() || (axis.bits[0] >= 4 && axis.origin % 16 == 0));
}

/// The view of a new row-major tensor with these extents.
View dense_view(const Ints& extents);

/// The view of every element of `padded`, in `layout`.
View dense_view(const PaddedShape& padded, Layout layout);

/// The corner at the origin of a dense tensor of sizes `padded`, which may have more dims.
View dense_corner(const Ints& extents, const Ints& padded, Layout layout);

/// Whether `from` can be repeated to `to` by NumPy's rule.
bool broadcasts_to(const Ints& from, const Ints& to);

/// `view` repeated to `extents`, which it broadcasts to.
View repeated_view(const View& view, const Ints& extents);

/// `view` with one index of each broadcast axis.
View without_repeats(View view);

/// The same elements in row-major order with other extents, if digits split and merge exactly.
/// Only a `tiled` view may get axes of several digits.
std::optional<View> reshape_view(const View& view, const Ints& extents, bool tiled);

/// Whether the view's elements follow each other in memory, in row-major order.
inline bool is_one_run(const View& view) {
  int64_t stride = 1;
  for (int dim = view.rank() - 1; dim >= 0; --dim) {
    const Axis& axis = view.axes[dim];
    if (axis.extent > 1 && (!axis.is_plain() || axis.stride() != stride)) return false;
    stride *= axis.extent;
  }
  return true;
}

/// The lowest and the highest element offset of a view that is not empty.
struct Reach {
  int64_t lowest;
  int64_t highest;
};
Reach reach(const View& view);

/// Whether two indices may address one element. It errs towards true, but only for strides that no
/// slicing, permuting or reshaping of a dense tensor gives.
bool overlaps_itself(const View& view);

}  // namespace tilewise
