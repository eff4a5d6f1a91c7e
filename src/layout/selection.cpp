#include "layout/selection.hpp"

#include <bitset>

namespace tilewise {
namespace {

/// The index at `offset` of a view whose strides each exceed all that the smaller ones add up to.
Ints index_at(const View& view, int64_t offset) {
  struct Digit {
    int64_t stride;
    int dim;
    int shift;
  };
  SmallVector<Digit, 12> digits;
  for (int dim = 0; dim < view.rank(); ++dim) {
    const Axis& axis = view.axes[dim];
    if (axis.bits[0] > 0) digits.push_back({axis.strides[0], dim, 0});
    if (axis.bits[1] > 0) digits.push_back({axis.strides[1], dim, axis.bits[0]});
    if (axis.stride() > 0) digits.push_back({axis.stride(), dim, axis.bits[0] + axis.bits[1]});
  }
  std::ranges::sort(digits, std::greater(), &Digit::stride);
  Ints index(view.rank(), 0);
  offset -= view.base;
  for (const auto [stride, dim, shift] : digits) {
    index[dim] += offset / stride << shift;
    offset %= stride;
  }
  return index;
}

}  // namespace

// The first two indices of each axis suggest a selection, which is then tried.
std::optional<Selection> Selection::find(const View& whole, const View& part) {
  int64_t first = part.base;
  for (const Axis& axis : part.axes) first += axis.offset(0);
  Selection selection;
  const Ints& start = selection.start_ = index_at(whole, first);
  std::bitset<max_rank> used;
  for (const Axis& axis : part.axes) {
    Range range{.dim = -1, .count = axis.extent, .step = 0};
    if (axis.extent > 1) {
      const Ints second = index_at(whole, first + axis.offset(1) - axis.offset(0));
      range.dim = static_cast<int>(std::ranges::mismatch(start, second).in1 - start.begin());
      if (range.dim == whole.rank() || used[range.dim]) return std::nullopt;
      used.set(range.dim);
      range.step = second[range.dim] - start[range.dim];
      const int64_t last = start[range.dim] + range.step * (range.count - 1);
      if (last < 0 || last >= whole.axes[range.dim].extent) return std::nullopt;
    }
    selection.ranges_.push_back(range);
  }
  return selection.applied_to(whole) == part ? std::optional(selection) : std::nullopt;
}

View Selection::applied_to(View view) const {
  for (int dim = 0; dim < view.rank(); ++dim) {
    const Range* const range = std::ranges::find(ranges_, dim, &Range::dim);
    const bool kept = range != ranges_.end();
    view.slice(dim, start_[dim], kept ? range->count : 1, kept ? range->step : 1);
  }
  View result{.base = view.base};
  for (const Range& range : ranges_)
    result.axes.push_back(range.dim < 0 ? Axis{} : view.axes[range.dim]);
  return result;
}

}  // namespace tilewise
