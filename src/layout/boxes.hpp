#pragma once

// Planning for views that are walked together, index for index. The order of the walk is free.

#include <tilewise/view.hpp>

#include <span>
#include <vector>

namespace tilewise {

/// Views with the same extents, none of them 0. The first is the destination.
using JointViews = std::vector<View>;

/// After this many indices of `dim`, the offsets of every view repeat their pattern.
int64_t joint_period(std::span<const View> views, int dim);

/// Rewrites the views with as few and as plain axes as pair the same elements, ordered from the
/// first view's largest stride to its smallest. An axis keeps its digits only if it starts, steps
/// or ends inside a face.
void coalesce(std::span<View> views);

/// Cuts the views at every side's face boundaries into coalesced boxes of plain axes.
std::vector<JointViews> cut_into_boxes(JointViews views);

/// A view of a scratch buffer that holds `view`'s elements closely packed and in the same order, so
/// that what is contiguous in one is contiguous in the other.
struct Mirror {
  View view;
  int64_t size = 1;
};
Mirror mirror(const View& view);

}  // namespace tilewise
