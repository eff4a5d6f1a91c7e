#include "layout/boxes.hpp"

#include "core/arithmetic.hpp"
#include "layout/algebra.hpp"

#include <cstdlib>
#include <numeric>

namespace tilewise {
namespace {

bool all_plain(std::span<const View> views, int dim) {
  return std::ranges::all_of(views, [&](const View& view) { return view.axes[dim].is_plain(); });
}

/// Splits the lowest digit of `dim` off as a plain axis, if every view runs through it whole.
bool peel_lowest_digit(std::span<View> views, int dim) {
  const int64_t extent = views[0].axes[dim].extent;
  int64_t size = Layout::default_tile_size;
  for (const View& view : views) {
    if (!view.axes[dim].is_plain()) size = std::min(size, int64_t{1} << view.axes[dim].bits[0]);
  }
  const bool whole = extent % size == 0 && std::ranges::all_of(views, [&](const View& view) {
                       return view.axes[dim].step == 1 && view.axes[dim].origin % size == 0;
                     });
  if (!whole) return false;
  for (View& view : views) {
    view.axes.push_back(Axis::plain(size, lowest_stride(view.axes[dim])));
    view.slice(dim, 0, extent / size, size);
  }
  return true;
}

/// How many indices from `index` on stay within one face.
int64_t steps_in_face(const Axis& axis, int64_t index) {
  if (axis.is_plain()) return axis.extent;
  const int64_t size = int64_t{1} << axis.bits[0];
  const int64_t place = (axis.origin + axis.step * index) & (size - 1);
  return (axis.step > 0 ? size - 1 - place : place) / std::abs(axis.step) + 1;
}

/// `repeats` stretches of `length` indices, `spacing` apart, on which all offsets are linear.
struct Stretch {
  int64_t start;
  int64_t length;
  int64_t repeats = 1;
  int64_t spacing = 0;
};

int64_t distance(const Axis& axis, int64_t from, int64_t indices) {
  return axis.offset(from + indices) - axis.offset(from);
}

std::vector<Stretch> find_stretches(const JointViews& views, int dim, int64_t begin, int64_t end) {
  std::vector<Stretch> stretches;
  for (int64_t start = begin, length = 0; start < end; start += length) {
    length = end - start;
    for (const View& view : views) length = std::min(length, steps_in_face(view.axes[dim], start));
    const auto continued = std::ranges::find_if(stretches, [&](const Stretch& earlier) {
      if (earlier.length != length) return false;
      return earlier.repeats == 1 ||
             (start == earlier.start + earlier.repeats * earlier.spacing &&
              std::ranges::all_of(views, [&](const View& view) {
                return distance(view.axes[dim], earlier.start, earlier.spacing) ==
                       distance(view.axes[dim], start - earlier.spacing, earlier.spacing);
              }));
    });
    if (continued == stretches.end()) {
      stretches.push_back({.start = start, .length = length});
    } else if (++continued->repeats == 2) {
      continued->spacing = start - continued->start;
    }
  }
  return stretches;
}

void append_boxes(JointViews views, std::vector<JointViews>& boxes) {
  coalesce(views);
  int dim = 0;
  while (dim < views[0].rank() && all_plain(views, dim)) ++dim;
  if (dim == views[0].rank()) {
    boxes.push_back(std::move(views));
    return;
  }
  const int64_t extent = views[0].axes[dim].extent;
  const int64_t period = joint_period(views, dim);
  const int64_t periods = extent < 2 * period ? 0 : extent / period;
  const auto cut = [&](int64_t begin, int64_t end, int64_t times) {
    for (const Stretch& stretch : find_stretches(views, dim, begin, end)) {
      JointViews piece = views;
      for (View& view : piece) {
        const Axis axis = view.axes[dim];
        view.select(dim, stretch.start);
        view.axes.push_back(Axis::plain(times, distance(axis, 0, period)));
        view.axes.push_back(
            Axis::plain(stretch.repeats, distance(axis, stretch.start, stretch.spacing)));
        view.axes.push_back(Axis::plain(stretch.length, lowest_stride(axis)));
      }
      append_boxes(std::move(piece), boxes);
    }
  };
  if (periods > 0) cut(0, period, periods);
  cut(periods * period, extent, 1);
}

}  // namespace

int64_t joint_period(std::span<const View> views, int dim) {
  int64_t period = 1;
  for (const View& view : views) {
    const Axis& axis = view.axes[dim];
    period = std::max(period, axis.period() / std::gcd(axis.period(), axis.step));
  }
  return period;
}

void coalesce(std::span<View> views) {
  const View& first = views[0];
  SmallVector<int, 12> order;
  for (int dim = 0; dim < first.rank(); ++dim) {
    while (!all_plain(views, dim) && peel_lowest_digit(views, dim)) {
    }
    const int64_t extent = first.axes[dim].extent;
    if (extent == 1) continue;
    order.push_back(dim);
    if (lowest_stride(first.axes[dim]) >= 0) continue;
    for (View& view : views) view.slice(dim, extent - 1, extent, -1);
  }
  std::ranges::sort(order, std::greater(),
                    [&](int dim) { return std::pair(lowest_stride(first.axes[dim]), -dim); });
  for (View& view : views) {
    const View unsorted = view;
    view.axes.clear();
    for (const int dim : order) view.axes.push_back(unsorted.axes[dim]);
  }

  for (int inner = first.rank() - 1; inner > 0; --inner) {
    const bool continues = std::ranges::all_of(views, [&](const View& view) {
      const Axis& outer = view.axes[inner - 1];
      const Axis& axis = view.axes[inner];
      return outer.is_plain() && axis.is_plain() && outer.stride() == axis.stride() * axis.extent;
    });
    if (!continues) continue;
    for (View& view : views) {
      view.axes[inner].extent *= view.axes[inner - 1].extent;
      view.axes.erase_at(inner - 1);
    }
  }
}

std::vector<JointViews> cut_into_boxes(JointViews views) {
  std::vector<JointViews> boxes;
  append_boxes(std::move(views), boxes);
  return boxes;
}

Mirror mirror(const View& view) {
  struct Digit {
    int64_t size;
    int64_t* stride;
  };
  Mirror result{.view = view};
  result.view.base = 0;
  SmallVector<Digit, 16> digits;
  for (Axis& axis : result.view.axes) {
    if (axis.step != 1) axis = Axis::plain(axis.extent, lowest_stride(axis));
    for (int i = 0; i < 2 && axis.bits[i] > 0; ++i) {
      digits.push_back({.size = int64_t{1} << axis.bits[i], .stride = &axis.strides[i]});
    }
    const int64_t periods = ceil_div(axis.origin + axis.extent, axis.period());
    if (periods > 1) digits.push_back({.size = periods, .stride = &axis.strides[2]});
  }
  std::ranges::sort(digits, {}, [](const Digit& digit) { return std::abs(*digit.stride); });
  for (const Digit& digit : digits) {
    *digit.stride = result.size;
    result.size *= digit.size;
  }
  for (Axis& axis : result.view.axes) result.view.base += normalize(axis);
  return result;
}

}  // namespace tilewise
