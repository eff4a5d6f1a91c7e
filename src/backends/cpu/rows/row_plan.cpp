#include "backends/cpu/rows/row_plan.hpp"

#include "layout/algebra.hpp"

namespace tilewise::cpu {

Segments::Segments(const JointViews& views, std::span<const int> itemsizes, int width)
    : elements(views[0].volume()) {
  for (const JointViews& box : cut_into_boxes(views)) {
    const bool contiguous =
        width > 1 && box[0].rank() > 0 && box[0].axes.back().stride() == 1 &&
        std::ranges::all_of(box, [](const View& view) {
          return view.axes.back().stride() == 1 || without_repeats(view).volume() == 1;
        });
    const int64_t run = contiguous ? box[0].axes.back().extent : 1;
    const std::size_t first = all.size();
    for (int64_t i = 0; i < run; i += width) {
      Segment& segment =
          all.emplace_back(Segment{.at = {}, .lanes = std::min<int64_t>(width, run - i)});
      for (std::size_t v = 0; v < box.size(); ++v)
        segment.at[v] =
            (box[v].base + (i > 0 ? i * box[v].axes.back().stride() : 0)) * itemsizes[v];
    }
    for (int dim = box[0].rank() - (run > 1 ? 2 : 1); dim >= 0; --dim) {
      const std::size_t count = all.size() - first;
      for (std::size_t i = 0; i < count * (box[0].axes[dim].extent - 1); ++i) {
        Segment segment = all[first + i];
        for (std::size_t v = 0; v < box.size(); ++v)
          segment.at[v] += box[v].axes[dim].stride() * itemsizes[v];
        all.push_back(segment);
      }
    }
  }
  const auto is_full = [&](const Segment& segment) { return segment.lanes == width; };
  full_count = std::stable_partition(all.begin(), all.end(), is_full) - all.begin();
}

RowsAndCells::RowsAndCells(const JointViews& views, std::uint64_t dims)
    : rows(views.size()), cells(views.size()) {
  for (std::size_t v = 0; v < views.size(); ++v) {
    for (int dim = 0; dim < views[v].rank(); ++dim) {
      ((dims >> dim & 1) != 0 ? cells : rows)[v].axes.push_back(views[v].axes[dim]);
    }
  }
  coalesce(rows);
  coalesce(cells);
}

int64_t contiguous_lanes(std::span<const View> views) {
  const bool contiguous = std::ranges::all_of(views, [](const View& view) {
    return view.rank() > 0 && lowest_stride(view.axes.back()) == 1;
  });
  return contiguous ? views[0].axes.back().extent : 0;
}

View joined(View outer, const View& inner) {
  outer.base += inner.base;
  for (const Axis& axis : inner.axes) outer.axes.push_back(axis);
  return outer;
}

ChunkGrid grid_of(const JointViews& views, std::span<const int> itemsizes, int64_t elements) {
  SmallVector<ChunkGrid::Side, 4> sides;
  for (std::size_t v = 0; v < views.size(); ++v) {
    sides.push_back({.itemsize = itemsizes[v], .weight = v == 0 ? 1 : 0});
  }
  elements = std::max<int64_t>(elements, 1);
  return {views, sides, {.usual = elements, .most = elements}, 0};
}

}  // namespace tilewise::cpu
