#include "backends/cuda/walk.hpp"

#include "core/check.hpp"

namespace tilewise::cuda {
namespace {

/// Whether the lanes of each unit are evenly spaced.
bool has_lanes(const View& view) {
  const Axis& axis = view.axes.back();
  return axis.is_plain() ||
         (axis.step == 1 && axis.origin % lane_count == 0 && 1 << axis.bits[0] >= lane_count);
}

}  // namespace

UnitViews::UnitViews(std::span<const View> given, Unit unit) : views(given.begin(), given.end()) {
  for (View& view : views) {
    if (view.axes.empty()) view.axes.push_back(Axis{});
    lane_strides.push_back(lowest_stride(view.axes.back()));
  }
  length = views[0].axes.back().extent;
  if (unit == Unit::element || !std::ranges::all_of(views, has_lanes)) return;
  width = lane_count;
  for (View& view : views) view.slice(view.rank() - 1, 0, ceil_div(length, width), width);
}

JointViews split_off(JointViews& views, std::uint64_t dims) {
  JointViews taken;
  for (View& view : views) {
    View& part = taken.emplace_back();
    for (int dim = view.rank() - 1; dim >= 0; --dim) {
      if ((dims >> dim & 1) == 0) continue;
      part.axes.insert_at(0, view.axes[dim]);
      part.base -= view.axes[dim].offset(0);
      view.select(dim, 0);
    }
  }
  return taken;
}

void require_walkable(std::string_view op, int64_t cells) {
  constexpr int64_t most = int64_t{INT32_MAX} * lane_count;
  if (cells > most)
    fail(op, "on a GPU it takes up to {} elements at a time, not {}; do it in parts", most, cells);
}

std::optional<int> dim_to_cut(std::span<const View> views, Unit unit, int most_dims) {
  const UnitViews units(views, unit);
  const auto& axes = units.views[0].axes;
  if (views[0].rank() > most_dims)
    return std::ranges::min_element(views[0].axes, {}, &Axis::extent) - views[0].axes.begin();
  if (units.views[0].volume() > INT32_MAX)
    return std::ranges::max_element(axes, {}, &Axis::extent) - axes.begin();
  for (const View& view : units.views) {
    for (int dim = 0; dim < view.rank(); ++dim) {
      if (Term(view.axes[dim]).axis(view.axes[dim].extent) != view.axes[dim]) return dim;
    }
  }
  return std::nullopt;
}

void for_each_part(JointViews views, Unit unit, int most_dims,
                   const std::function<void(const JointViews&)>& visit) {
  if (views[0].volume() == 0) return;
  coalesce(views);
  const std::optional<int> dim = dim_to_cut(views, unit, most_dims);
  if (!dim) return visit(views);
  const int64_t extent = views[0].axes[*dim].extent;
  // The second half starts as aligned as the first.
  const int64_t half = std::bit_floor<std::uint64_t>(extent - 1);
  for (const auto& [start, count] : {std::pair(int64_t{0}, half), std::pair(half, extent - half)}) {
    JointViews part = views;
    for (View& view : part) view.slice(*dim, start, count);
    for_each_part(std::move(part), unit, most_dims, visit);
  }
}

}  // namespace tilewise::cuda
