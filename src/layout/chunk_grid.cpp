#include "layout/chunk_grid.hpp"

#include "core/arithmetic.hpp"

#include <bit>
#include <cstdlib>
#include <limits>
#include <numeric>

namespace tilewise {
namespace {

/// An axis measured in periods, from one to the next of which every offset is linear.
struct Growth {
  int64_t extent;
  int64_t period;
  int64_t periods;
  int64_t taken = 1;
  ChunkGrid::Offsets strides{};  // Bytes a period.

  int64_t block() const { return std::min(extent, taken * period); }
};

struct Need {
  Growth* axis = nullptr;
  /// An urgent need may take a chunk past its size.
  bool urgent = false;
};

/// The axis to grow next: the one that lengthens the runs of the side whose runs are shortest.
Need most_needed(std::span<Growth> axes, std::span<const ChunkGrid::Side> sides) {
  Need need;
  std::pair shortest(true, std::numeric_limits<double>::infinity());
  for (std::size_t side = 0; side < sides.size(); ++side) {
    if (sides[side].weight == 0 && side > 0) continue;
    Growth* nearest = nullptr;
    for (Growth& axis : axes) {
      const int64_t stride = std::abs(axis.strides[side]);
      if (axis.taken == axis.periods || (stride == 0 && side > 0)) continue;
      if (nearest == nullptr || stride < std::abs(nearest->strides[side])) nearest = &axis;
    }
    if (nearest == nullptr) continue;
    const int64_t run = std::abs(nearest->strides[side]) * nearest->taken;
    const bool drifts = run % cache_line != 0 || std::ranges::any_of(axes, [&](const Growth& axis) {
                          const int64_t stride = std::abs(axis.strides[side]);
                          return axis.periods > 1 && stride > run && stride % cache_line != 0;
                        });
    const bool urgent =
        run < sides[side].least_run || (drifts && run < sides[side].least_unaligned_run);
    const std::pair length(!urgent, static_cast<double>(run) / (urgent ? 1 : sides[side].weight));
    if (length < shortest) {
      shortest = length;
      need = {.axis = nearest, .urgent = urgent};
    }
  }
  return need;
}

/// Shrinks the block until the last one is nearly as large as the others, in whole cache lines.
void even_out(Growth& axis) {
  int64_t alignment = 1;
  for (const int64_t stride : axis.strides) {
    alignment = std::max(alignment, cache_line / std::gcd(cache_line, stride));
  }
  alignment = std::min<int64_t>(alignment, std::bit_floor(static_cast<uint64_t>(axis.taken)));
  // A short remainder is spread over the other blocks.
  const int64_t blocks = std::max<int64_t>(1, (axis.periods + axis.taken * 2 / 3) / axis.taken);
  axis.taken = std::min(axis.periods, round_up(ceil_div(axis.periods, blocks), alignment));
}

}  // namespace

int64_t ChunkGrid::smallest_chunk(std::span<const View> views) {
  int64_t elements = 1;
  for (int dim = 0; dim < views[0].rank(); ++dim) {
    elements *= std::min(joint_period(views, dim), views[0].axes[dim].extent);
  }
  return elements;
}

ChunkGrid::ChunkGrid(std::span<const View> views, std::span<const Side> sides, Budget budget,
                     int lead) {
  SmallVector<Growth, 12> axes;
  for (int dim = 0; dim < views[0].rank(); ++dim) {
    const int64_t extent = views[0].axes[dim].extent;
    const int64_t period = joint_period(views, dim);
    Growth axis{.extent = extent, .period = period, .periods = ceil_div(extent, period)};
    for (std::size_t side = 0; side < views.size(); ++side) {
      const Axis& stepped = views[side].axes[dim];
      axis.strides[side] = (stepped.offset(period) - stepped.offset(0)) * sides[side].itemsize;
    }
    axes.push_back(axis);
  }

  int64_t size = smallest_chunk(views);
  while (true) {
    const auto [axis, urgent] = most_needed(axes, sides);
    if (axis == nullptr) break;
    const int64_t rest = size / axis->block();
    const int64_t taken = std::min(axis->periods, 2 * axis->taken);
    const int64_t limit = urgent ? budget.most : std::min(budget.most, budget.usual * 4 / 3);
    if (rest * std::min(axis->extent, taken * axis->period) > limit) break;
    axis->taken = taken;
    size = rest * axis->block();
  }

  for (int dim = 0; dim < views[0].rank(); ++dim) {
    Growth& axis = axes[dim];
    if (axis.taken > 1 && axis.taken < axis.periods) {
      const Growth uneven = axis;
      even_out(axis);
      if (size / uneven.block() * axis.block() > budget.most) axis = uneven;
      size = size / uneven.block() * axis.block();
    }
    if (axis.taken == axis.periods) continue;
    Loop loop{.dim = dim,
              .block = axis.block(),
              .count = ceil_div(axis.extent, axis.block()),
              .last_kind = axis.extent % axis.block() == 0 ? 0 : 1 << ragged_axes_++,
              .strides = axis.strides};
    for (int64_t& stride : loop.strides) stride *= axis.taken;
    count_ *= loop.count;
    loops_.push_back(loop);
  }
  std::ranges::sort(loops_, {}, [&](const Loop& loop) {
    return std::pair(std::abs(loop.strides[lead]), loop.strides[0]);
  });
}

int64_t ChunkGrid::common_stride(std::size_t view) const {
  int64_t common = 0;
  for (const Loop& loop : loops_) common = std::gcd(common, loop.strides[view]);
  return common;
}

View ChunkGrid::chunk(View view, int kind) const {
  for (const Loop& loop : loops_) {
    const int64_t remainder = view.axes[loop.dim].extent % loop.block;
    view.slice(loop.dim, 0, (kind & loop.last_kind) != 0 ? remainder : loop.block);
  }
  return view;
}

ChunkGrid::Cursor::Cursor(const ChunkGrid& grid, int64_t chunk)
    : grid_(&grid), indices_(grid.loops_.size(), 0) {
  for (std::size_t loop = 0; chunk > 0; ++loop) {
    move(loop, chunk % grid.loops_[loop].count);
    chunk /= grid.loops_[loop].count;
  }
}

void ChunkGrid::Cursor::advance() {
  for (std::size_t loop = 0; loop < indices_.size(); ++loop) {
    const bool wraps = indices_[loop] + 1 == grid_->loops_[loop].count;
    move(loop, wraps ? 0 : indices_[loop] + 1);
    if (!wraps) return;
  }
}

void ChunkGrid::Cursor::move(std::size_t loop, int64_t index) {
  const Loop& moved = grid_->loops_[loop];
  for (std::size_t view = 0; view < most_views; ++view) {
    offsets_[view] += (index - indices_[loop]) * moved.strides[view];
  }
  indices_[loop] = index;
  kind_ = index + 1 == moved.count ? kind_ | moved.last_kind : kind_ & ~moved.last_kind;
}

}  // namespace tilewise
