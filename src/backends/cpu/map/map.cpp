// The map primitive. A chunk of the output fixes an order of elements. An input that lies in that
// order is read where it is, and any other is first gathered into it.

#include "backends/cpu/copy/block_move.hpp"
#include "backends/cpu/copy/cache_lines.hpp"
#include "backends/cpu/map/interpreter.hpp"
#include "backends/cpu/overrides.hpp"
#include "backends/cpu/plan_cache.hpp"
#include "backends/cpu/scratch.hpp"
#include "core/parallel.hpp"
#include "dispatch/program_traits.hpp"
#include "layout/algebra.hpp"
#include "layout/chunk_grid.hpp"

namespace tilewise::cpu {
namespace {

using Slots = SmallVector<Slot, Program::most_inputs + 1>;

constexpr int64_t chunk_elements = 4096;
constexpr int64_t most_chunk_elements = BlockMove::largest_block / 8;

bool is_single(const View& view) {
  return std::ranges::all_of(
      view.axes, [](const Axis& axis) { return axis.is_plain() && axis.stride() == 0; });
}

int64_t last_offset(const View& view) {
  int64_t last = view.base;
  for (const Axis& axis : view.axes) last += axis.offset(axis.extent - 1);
  return last;
}

/// Whether a view that does not overlap itself covers the `count` elements from its base on.
bool has_no_gaps(const View& view, int64_t count) {
  for (const Axis& axis : view.axes) {
    if (axis.origin != 0 || axis.step != 1 || (axis.extent & (axis.period() - 1)) != 0 ||
        axis.stride() < 0)
      return false;
  }
  return last_offset(view) - view.base == count - 1;
}

/// What is done with the gaps between the elements of ragged tiles.
enum class Gaps : std::uint8_t { skipped, computed, written };

/// How one operand of one kind of chunk reaches the interpreter.
struct Route {
  int64_t offset = 0;  // Of the first element, if the operand is used where it is.
  std::int32_t row_stride = 0;
  bool single = false;
  std::optional<BlockMove> move;
  /// Of an input that is gathered from memory.
  std::vector<int64_t> lines;
};

struct Kind {
  int64_t count;
  std::vector<Route> routes;  // The output first.
  /// If not 0, the chunk is this many rows of `count` elements, which are all used where they are.
  int64_t rows = 0;
};

struct Manner {
  Stores stores;
  Gaps gaps;
  /// Of `interpret_rows`, or 0.
  int64_t row_granule;
  /// Whether the end of a row may be computed twice.
  bool overlaps;
};

/// A chunk as rows, if gaps between them are all that stands in the way of one run.
std::optional<Kind> as_rows(const JointViews& whole, JointViews chunk,
                            std::span<const DType> dtypes, const Manner& manner) {
  coalesce(chunk);
  if (chunk[0].rank() != 2 || manner.row_granule == 0) return std::nullopt;
  Kind kind{.count = chunk[0].axes[1].extent, .routes = {}, .rows = chunk[0].axes[0].extent};
  if (kind.count < manner.row_granule || (kind.count % manner.row_granule != 0 && !manner.overlaps))
    return std::nullopt;
  bool has_gaps = false;
  for (std::size_t i = 0; i < chunk.size(); ++i) {
    const Axis& down = chunk[i].axes[0];
    const Axis& across = chunk[i].axes[1];
    const bool single = is_single(whole[i]);
    const int64_t stride = down.stride() * itemsize(dtypes[i]);
    if (!down.is_plain() || !across.is_plain() || (across.stride() != 1 && !single) ||
        !std::in_range<std::int32_t>(stride))
      return std::nullopt;
    has_gaps |= down.stride() != 0 && down.stride() != kind.count;
    kind.routes.push_back({.offset = chunk[i].base * itemsize(dtypes[i]),
                           .row_stride = static_cast<std::int32_t>(stride),
                           .single = single});
  }
  return has_gaps ? std::optional(std::move(kind)) : std::nullopt;
}

class Pass {
 public:
  Pass(const JointViews& views, std::span<const DType> dtypes, const Manner& manner)
      : grid_(make_grid(views, dtypes)) {
    const Gaps gaps = manner.gaps;
    for (int kind = 0; kind < grid_.kinds(); ++kind) {
      JointViews chunk;
      for (const View& view : views) chunk.push_back(grid_.chunk(view, kind));
      if (std::optional<Kind> rows = as_rows(views, chunk, dtypes, manner)) {
        kinds_.push_back(*std::move(rows));
        continue;
      }
      const View& dst = chunk[0];
      // The gaps of ragged tiles are computed too, unless they would be most of the work.
      Mirror order = mirror(dst);
      // In a flattened transpose of tiles, the last element is not the highest.
      order.size = reach(order.view).highest + 1;
      if (order.size >
          std::min(most_chunk_elements, dst.volume() * (gaps == Gaps::skipped ? 2 : 3) / 2)) {
        order = {.view = dense_view(dst.extents()), .size = dst.volume()};
      }
      Kind& added = kinds_.emplace_back(Kind{.count = order.size, .routes = {}});
      for (std::size_t i = 0; i < views.size(); ++i) {
        const View& view = chunk[i];
        Route& route = added.routes.emplace_back();
        route.offset = (view.base - order.view.base) * itemsize(dtypes[i]);
        // The gaps may be another view's elements. Those from the view's base to its last element
        // can be read: its storage may hold no more.
        const bool may_touch = order.size == dst.volume() ||
                               ((i > 0 || gaps == Gaps::written) && order.view.base == 0);
        if (view.axes == order.view.axes && may_touch) continue;
        if (i == 0) {
          route.move.emplace(view, dtypes[0], order.view, dtypes[0], manner.stores);
        } else if (is_single(view)) {
          route = {.offset = view.base * itemsize(dtypes[i]), .single = true};
        } else {
          route.move.emplace(order.view, dtypes[i], view, dtypes[i]);
          if (reach(views[i]).highest * itemsize(dtypes[i]) > core_cache_bytes())
            route.lines = cache_lines(view, dtypes[i]);
        }
      }
      largest_ = std::max(largest_, round_up(order.size * 8, cache_line));
    }
  }

  void run(const Program& program, const Slots& operands, int64_t cost, bool streams) const {
    parallel_for(grid_.count(), cost, [&](int64_t begin, int64_t end) {
      std::byte* const buffers = scratch<Pass>(largest_ * std::ssize(operands));
      // A broadcast input is often the same in one chunk as in the last.
      std::array<std::pair<const Route*, const std::byte*>, ChunkGrid::most_views> gathered{};
      Slots slots = operands;
      ChunkGrid::Cursor cursor(grid_, begin);
      ChunkGrid::Cursor next = cursor;
      for (int64_t chunk = begin; chunk < end; ++chunk, cursor.advance()) {
        const Kind& kind = kinds_[cursor.kind()];
        next.advance();
        for (std::size_t i = 0; i < slots.size(); ++i) {
          const Route& route = kind.routes[i];
          std::byte* const data = operands[i].data + cursor.offset(i);
          slots[i] = {route.move ? buffers + i * largest_ : data + route.offset, slots[i].dtype,
                      route.single, route.row_stride};
          const std::pair<const Route*, const std::byte*> source(&route, data);
          if (i > 0 && route.move && std::exchange(gathered[i], source) != source) {
            Lookahead ahead = lookahead_of(operands[i].data + next.offset(i),
                                           kinds_[next.kind()].routes[i].lines);
            (*route.move)(slots[i].data, data, ahead);
          }
        }
        if (kind.rows > 0) {
          interpret_rows(program, slots[0], std::span(slots).subspan(1), kind.rows, kind.count,
                         streams);
          continue;
        }
        const std::optional<BlockMove>& drain = kind.routes[0].move;
        interpret(program, slots[0], std::span(slots).subspan(1), kind.count, streams && !drain);
        if (drain) (*drain)(operands[0].data + cursor.offset(0), slots[0].data);
      }
      if (streams) finish_streaming();
    });
  }

  int64_t footprint() const {
    int64_t bytes = 0;
    for (const Kind& kind : kinds_) {
      for (const Route& route : kind.routes)
        bytes += route.move ? route.move->footprint() + 8 * std::ssize(route.lines)
                            : int64_t{sizeof(Route)};
    }
    return bytes;
  }

 private:
  static ChunkGrid make_grid(const JointViews& views, std::span<const DType> dtypes) {
    SmallVector<ChunkGrid::Side, ChunkGrid::most_views> sides;
    // The runs of a broadcast input matter little, as it stays in cache.
    for (std::size_t i = 0; i < views.size(); ++i) {
      const bool repeats = without_repeats(views[i]).volume() * 8 < views[i].volume();
      sides.push_back({.itemsize = itemsize(dtypes[i]), .weight = repeats ? 0 : 1});
    }
    return {views, sides, {.usual = chunk_elements, .most = most_chunk_elements}, 0};
  }

  ChunkGrid grid_;
  std::vector<Kind> kinds_;
  int64_t largest_ = 0;
};

struct MapPlan {
  MapPlan(JointViews views, std::span<const DType> dtypes, const Manner& manner) {
    for (View& view : views) view.base = 0;
    coalesce(views);
    if (ChunkGrid::smallest_chunk(views) <= most_chunk_elements) {
      passes.emplace_back(views, dtypes, manner);
      return;
    }
    for (const JointViews& box : cut_into_boxes(views)) passes.emplace_back(box, dtypes, manner);
  }

  int64_t footprint() const {
    int64_t bytes = 0;
    for (const Pass& pass : passes) bytes += pass.footprint();
    return bytes;
  }

  std::vector<Pass> passes;
};

constexpr int64_t heavy_work = 24;

/// The bytes of a copy that would take as long as the program takes for one element.
int64_t work_per_element(const Program& program) {
  int64_t work = 0;
  for (const Instruction& instruction : program.code) {
    const Opcode op = instruction.opcode;
    const bool heavy = (op >= Opcode::sqrt && op <= Opcode::atan2) ||
                       (op >= Opcode::floor_divide && op <= Opcode::pow);
    if (op != Opcode::constant) work += heavy ? heavy_work : 4;
  }
  return work;
}

void run_flat(const Program& program, const Slots& operands, int64_t count, int64_t cost,
              bool streams) {
  constexpr int64_t share = 1024;
  parallel_for(ceil_div(count, share), cost, [&](int64_t begin, int64_t end) {
    Slots slots = operands;
    for (Slot& slot : slots) slot = slot.from(begin * share);
    interpret(program, slots[0], std::span(slots).subspan(1),
              std::min(count, end * share) - begin * share, streams);
    if (streams) finish_streaming();
  });
}

}  // namespace

bool map(const Operand& dst, const Program& program, std::span<const Operand> inputs) {
  const int64_t count = dst.view.volume();
  if (count == 0) return true;
  Slots operands{{dst.base(), dst.dtype}};
  bool flat = has_no_gaps(dst.view, count);
  bool in_place = false;
  int64_t bytes = itemsize(dst.dtype);
  for (const Operand& input : inputs) {
    operands.push_back({input.base(), input.dtype, is_single(input.view)});
    flat = flat && (operands.back().is_single || input.view.axes == dst.view.axes);
    in_place |= input.base() == dst.base();
    if (!operands.back().is_single) bytes += itemsize(input.dtype);
  }
  const bool streams = !in_place && count * bytes > streaming_threshold();
  const int64_t work = work_per_element(program);
  const int64_t cost = count * (bytes + work);
  if (flat) {
    run_flat(program, operands, count, cost, streams);
    return true;
  }

  PlanKey key;
  Gaps gaps = dst.may_write_padding ? Gaps::written : Gaps::computed;
  if (has_slow_values(program)) gaps = Gaps::skipped;
  const Manner manner{
      .stores = streams ? Stores::streaming : Stores::cached,
      .gaps = gaps,
      .row_granule = row_granule(program, operands[0], std::span(operands).subspan(1)),
      .overlaps = !in_place && work < heavy_work};
  key.add(manner.row_granule << 16 | static_cast<int>(dst.dtype) << 4 |
          static_cast<int>(manner.overlaps) << 3 | static_cast<int>(streams) << 2 |
          static_cast<int>(gaps));
  key.add(dst.view);
  for (const Operand& input : inputs) {
    key.add(static_cast<int>(input.dtype));
    key.add(input.view);
  }
  const auto plan = cached_plan<MapPlan>(key, [&] {
    JointViews views{dst.view};
    std::vector<DType> dtypes{dst.dtype};
    for (const Operand& input : inputs) {
      views.push_back(input.view);
      dtypes.push_back(input.dtype);
    }
    return MapPlan(views, dtypes, manner);
  });
  for (const Pass& pass : plan->passes)
    pass.run(program, operands, cost / std::ssize(plan->passes), streams);
  return true;
}

}  // namespace tilewise::cpu
