#include "layout/algebra.hpp"

#include <bit>
#include <cstdlib>

namespace tilewise {
namespace {

int log2_of(int64_t power_of_two) { return std::countr_zero(static_cast<uint64_t>(power_of_two)); }

void drop_lowest_digit(Axis& axis) {
  axis.strides = {axis.strides[1], 0, axis.strides[2]};
  axis.bits = {axis.bits[1], 0};
}

/// The digit below the top one becomes the top.
void drop_top_digit(Axis& axis) {
  const int below = axis.bits[1] > 0 ? 1 : 0;
  axis.strides[2] = axis.strides[below];
  axis.strides[below] = 0;
  axis.bits[below] = 0;
}

/// The row and column axes of a matrix of tiles whose padded width is `padded_width`.
std::array<Axis, 2> tile_axes(Layout layout, int64_t padded_width) {
  constexpr int64_t face_width = Layout::face_size;
  const int64_t height = layout.tile_height();
  const int64_t width = layout.tile_width();
  const int64_t face_height = std::min(height, face_width);
  const int64_t face = face_height * face_width;
  Axis rows{.strides = {face_width, face * (width / face_width), height * padded_width},
            .bits = {log2_of(face_height), log2_of(height / face_height)}};
  Axis columns{.strides = {1, face, height * width},
               .bits = {log2_of(face_width), log2_of(width / face_width)}};
  if (layout.is_transposed()) {
    rows.strides = {1, face, rows.strides[2]};
    columns.strides = {face_width, face * (height / face_height), columns.strides[2]};
  }
  return {rows, columns};
}

struct Digit {
  int64_t size;
  int64_t stride;
};
using Digits = SmallVector<Digit, 12>;

/// Appends the digits of `axis`, lowest first, merging those that continue each other. Fails for
/// an axis that starts or ends inside a period.
bool append_digits(Digits& digits, const Axis& axis) {
  if (axis.origin != 0 || axis.step != 1 || axis.extent % axis.period() != 0) return false;
  const std::array sizes{int64_t{1} << axis.bits[0], int64_t{1} << axis.bits[1],
                         axis.extent / axis.period()};
  for (int i = 0; i < 3; ++i) {
    if (sizes[i] == 1) continue;
    if (!digits.empty() && digits.back().size * digits.back().stride == axis.strides[i]) {
      digits.back().size *= sizes[i];
    } else {
      digits.push_back({.size = sizes[i], .stride = axis.strides[i]});
    }
  }
  return true;
}

/// Takes an axis of `extent` from the low end of `digits`.
std::optional<Axis> take_axis(Digits& digits, int64_t extent, bool tiled) {
  Axis axis{.extent = extent};
  for (int lower = 0; digits[0].size % extent != 0; ++lower) {
    const auto [size, stride] = digits[0];
    const bool fits = tiled && lower < 2 && extent % size == 0 &&
                      std::has_single_bit(static_cast<uint64_t>(size)) &&
                      size <= Layout::default_tile_size / axis.period();
    if (!fits) return std::nullopt;
    axis.bits[lower] = log2_of(size);
    axis.strides[lower] = stride;
    extent /= size;
    digits.erase_at(0);
  }
  axis.strides[2] = digits[0].stride;
  digits[0] = {.size = digits[0].size / extent, .stride = digits[0].stride * extent};
  if (digits[0].size == 1) digits.erase_at(0);
  return axis;
}

}  // namespace

int64_t normalize(Axis& axis) {
  if (axis.extent <= 1) {
    const int64_t shift = axis.extent == 1 ? axis.offset(0) : 0;
    axis = Axis::plain(axis.extent, 0);
    return shift;
  }
  int64_t shift = 0;
  if (axis.bits[0] == 0) drop_lowest_digit(axis);
  while (!axis.is_plain()) {
    const int64_t period = axis.period();
    const int64_t low_size = int64_t{1} << axis.bits[0];
    const int below_top = axis.bits[1] > 0 ? 1 : 0;
    shift += (axis.origin >> log2_of(period)) * axis.strides[2];
    axis.origin &= period - 1;
    const int64_t last = axis.origin + axis.step * (axis.extent - 1);

    if ((last >= 0 && last < period) || axis.strides[2] == axis.strides[below_top]
                                                               << axis.bits[below_top]) {
      drop_top_digit(axis);
    } else if ((axis.step & (low_size - 1)) == 0) {
      shift += (axis.origin & (low_size - 1)) * axis.strides[0];
      axis.origin >>= axis.bits[0];
      axis.step >>= axis.bits[0];
      drop_lowest_digit(axis);
    } else if (axis.bits[1] > 0 && axis.strides[1] == axis.strides[0] * low_size) {
      axis.strides[1] = 0;
      axis.bits = {axis.bits[0] + axis.bits[1], 0};
    } else {
      if (axis.bits[1] == 0) axis.strides[1] = 0;
      return shift;
    }
  }
  shift += axis.origin * axis.stride();
  axis = Axis::plain(axis.extent, axis.step * axis.stride());
  return shift;
}

View dense_view(const Ints& extents) { return dense_corner(extents, extents, Layout::row_major()); }

View dense_view(const PaddedShape& padded, Layout layout) {
  return dense_corner(padded.sizes(), padded.sizes(), layout);
}

View dense_corner(const Ints& extents, const Ints& padded, Layout layout) {
  View view;
  view.axes.resize(extents.size());
  int64_t stride = 1;
  for (int inward = 1; inward <= view.rank(); ++inward) {
    Axis& axis = view.axes[view.rank() - inward];
    axis.extent = extents[view.rank() - inward];
    if (layout.is_tiled() && inward <= 2) {
      const Axis tiled = tile_axes(layout, padded.back())[2 - inward];
      if (axis.extent <= 1 << tiled.bits[0]) {
        axis.strides[2] = axis.extent > 1 ? tiled.strides[0] : 0;
      } else {
        axis.strides = tiled.strides;
        axis.bits = tiled.bits;
        normalize(axis);
      }
    } else if (axis.extent > 1) {
      axis.strides[2] = stride;
    }
    stride *= padded[padded.size() - inward];
  }
  return view;
}

bool broadcasts_to(const Ints& from, const Ints& to) {
  return from.size() <= to.size() &&
         std::equal(from.begin(), from.end(), to.end() - from.size(),
                    [](int64_t size, int64_t wanted) { return size == wanted || size == 1; });
}

View repeated_view(const View& view, const Ints& extents) {
  const int added = static_cast<int>(extents.size()) - view.rank();
  View result;
  result.base = view.base;
  for (int dim = -added; dim < view.rank(); ++dim) {
    const bool repeats = dim < 0 || view.axes[dim].extent == 1;
    result.axes.push_back(repeats ? Axis::plain(extents[dim + added], 0) : view.axes[dim]);
  }
  return result;
}

View without_repeats(View view) {
  for (Axis& axis : view.axes) {
    if (axis.is_plain() && axis.stride() == 0) axis.extent = std::min<int64_t>(axis.extent, 1);
  }
  return view;
}

std::optional<View> reshape_view(const View& view, const Ints& extents, bool tiled) {
  if (view.volume() == 0) return dense_view(extents);
  View result;
  result.base = view.base;
  result.axes.resize(extents.size());
  Digits digits;
  int unused = view.rank();
  for (int dim = result.rank() - 1; dim >= 0; --dim) {
    const int64_t extent = extents[dim];
    if (extent == 1) continue;
    while (unused > 0 && view.axes[unused - 1].extent == 1) --unused;
    if (digits.empty() && view.axes[unused - 1].extent == extent) {
      result.axes[dim] = view.axes[--unused];
      continue;
    }
    int64_t available = 1;
    for (const Digit& digit : digits) available *= digit.size;
    while (available % extent != 0) {
      if (!append_digits(digits, view.axes[--unused])) return std::nullopt;
      available *= view.axes[unused].extent;
    }
    const std::optional<Axis> axis = take_axis(digits, extent, tiled);
    if (!axis) return std::nullopt;
    result.axes[dim] = *axis;
  }
  return result;
}

Reach reach(const View& view) {
  Reach total{.lowest = view.base, .highest = view.base};
  for (const Axis& axis : view.axes) {
    // Offsets are linear from period to period, so the extremes lie in the first or the last.
    int64_t lowest = axis.offset(0);
    int64_t highest = lowest;
    for (int64_t i = 0; i < std::min(axis.period(), axis.extent); ++i) {
      const int64_t early = axis.offset(i);
      const int64_t late = axis.offset(axis.extent - 1 - i);
      lowest = std::min({lowest, early, late});
      highest = std::max({highest, early, late});
    }
    total.lowest += lowest;
    total.highest += highest;
  }
  return total;
}

bool overlaps_itself(const View& view) {
  Digits plain;
  for (const Axis& axis : view.axes) {
    if (axis.extent == 0) return false;
    if (axis.extent > 1 && axis.is_plain()) {
      plain.push_back({.size = axis.extent, .stride = std::abs(axis.stride())});
    }
  }
  std::ranges::sort(plain, {}, &Digit::stride);
  int64_t covered = 0;
  for (const auto [size, stride] : plain) {
    if (stride <= covered) return true;
    covered += (size - 1) * stride;
  }
  return false;
}

}  // namespace tilewise
