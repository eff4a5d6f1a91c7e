#include "backends/cpu/copy/copy_plan.hpp"

#include "backends/cpu/copy/cache_lines.hpp"
#include "backends/cpu/plan_cache.hpp"
#include "core/arithmetic.hpp"

namespace tilewise::cpu {
namespace {

/// The size and proportions of a grid's pieces, as measured on large and model-sized permutes.
struct Tuning {
  int64_t bytes;
  ChunkGrid::Side dst;
  ChunkGrid::Side src;
  int lead;
};

constexpr Tuning cached_runs{32 * kib, {}, {.weight = 2}, 1};
constexpr Tuning cached_transposes{32 * kib, {.weight = 4}, {}, 0};
// Streaming stores of whole lines may go anywhere, so reads get the long runs and set the order.
// But each end of a run that is not on a line costs a read.
constexpr Tuning streamed_chunks{
    16 * kib, {.least_unaligned_run = 512}, {.weight = 16, .least_run = 512}, 1};
constexpr Tuning streamed_blocks{
    2 * kib, {.weight = 1024, .least_run = 64, .least_unaligned_run = 512}, {.least_run = 32}, 1};

ChunkGrid make_grid(const JointViews& views, DType to, DType from, Stores stores,
                    const Tuning& tuning) {
  std::array sides{tuning.dst, tuning.src};
  sides[0].itemsize = itemsize(to);
  sides[1].itemsize = itemsize(from);
  if (stores == Stores::streaming) sides[0].least_run = sides[0].least_unaligned_run;
  const int width = std::max(itemsize(to), itemsize(from));
  return {views,
          sides,
          {.usual = tuning.bytes / width, .most = BlockMove::largest_block / width},
          tuning.lead};
}

bool shares_inner_axis(const JointViews& views) {
  return views[1].rank() > 0 &&
         views[1].axes.back().offset(1) - views[1].axes.back().offset(0) == 1;
}

/// The stores that are possible in every piece of a grid, given those that are in the first.
Stores stores_in(const ChunkGrid& grid, Stores first) {
  const bool drifts = grid.common_stride(0) % cache_line != 0;
  return first == Stores::streaming_aligned && drifts ? Stores::streaming : first;
}

}  // namespace

CopyPlan::CopyPlan(View dst, DType to, View src, DType from, Stores stores) {
  dst.base = 0;
  src.base = 0;
  JointViews views{dst, src};
  coalesce(views);
  const bool plain_runs = to == from && run_length(views) * itemsize(to) >= cache_line;
  cost_ = dst.volume() * (itemsize(to) + itemsize(from)) * (plain_runs ? 1 : 2);
  // Whole periods of three or four ragged axes outgrow a block. Such a copy takes a pass a box.
  const int width = std::max(itemsize(to), itemsize(from));
  if (ChunkGrid::smallest_chunk(views) * width <= BlockMove::largest_block) {
    add_pass(views, to, from, stores);
    return;
  }
  for (const JointViews& box : cut_into_boxes(views)) add_pass(box, to, from, stores);
}

std::shared_ptr<const CopyPlan> CopyPlan::cached(const View& dst, DType to, const View& src,
                                                 DType from, Stores stores) {
  PlanKey key;
  key.add(static_cast<int>(to) << 16 | static_cast<int>(from) << 8 | static_cast<int>(stores));
  key.add(dst);
  key.add(src);
  return cached_plan<CopyPlan>(key, [&] { return CopyPlan(dst, to, src, from, stores); });
}

void CopyPlan::add_pass(const JointViews& views, DType to, DType from, Stores stores) {
  const Tuning& cached = shares_inner_axis(views) ? cached_runs : cached_transposes;
  const ChunkGrid grid =
      make_grid(views, to, from, stores, stores == Stores::cached ? cached : streamed_chunks);
  std::vector<Kind> kinds;
  kinds.reserve(grid.kinds());
  for (int kind = 0; kind < grid.kinds(); ++kind) {
    kinds.emplace_back(JointViews{grid.chunk(views[0], kind), grid.chunk(views[1], kind)}, to, from,
                       stores_in(grid, stores));
  }
  chunks_ += grid.count();
  passes_.push_back({.grid = grid, .kinds = std::move(kinds)});
}

CopyPlan::Kind::Kind(JointViews views, DType to, DType from, Stores stores) {
  if (stores == Stores::cached) {
    moves.emplace_back(views[0], to, views[1], from);
    return;
  }
  coalesce(views);
  const ChunkGrid grid = make_grid(views, to, from, stores, streamed_blocks);
  for (int kind = 0; kind < grid.kinds(); ++kind) {
    moves.emplace_back(grid.chunk(views[0], kind), to, grid.chunk(views[1], kind), from,
                       stores_in(grid, stores));
  }
  for (ChunkGrid::Cursor at(grid, 0); std::ssize(blocks) < grid.count(); at.advance()) {
    blocks.push_back({.move = at.kind(), .start = {.dst = at.offset(0), .src = at.offset(1)}});
  }
  source_lines = cache_lines(views[1], from);
}

void CopyPlan::Kind::run(std::byte* dst, const std::byte* src, Lookahead ahead) const {
  if (blocks.empty()) {
    moves[0](dst, src);
    return;
  }
  const int64_t* const last = ahead.end;
  const int64_t share = ceil_div(last - ahead.next, std::ssize(blocks));
  for (const Block& block : blocks) {
    ahead.end = ahead.next + std::min(share, last - ahead.next);
    // Half now and half with the stores, so that lines are on their way during either phase.
    ahead.fetch((ahead.end - ahead.next) / 2);
    moves[block.move](dst + block.start.dst, src + block.start.src, ahead);
    ahead.fetch(ahead.end - ahead.next);
  }
}

void CopyPlan::run(std::byte* dst, const std::byte* src, int64_t begin, int64_t end) const {
  for (const Pass& pass : passes_) {
    const int64_t count = pass.grid.count();
    if (begin < count && end > 0)
      pass.run(dst, src, std::max<int64_t>(begin, 0), std::min(end, count));
    begin -= count;
    end -= count;
  }
}

void CopyPlan::Pass::run(std::byte* dst, const std::byte* src, int64_t begin, int64_t end) const {
  ChunkGrid::Cursor cursor(grid, begin);
  for (int64_t chunk = begin; chunk < end; ++chunk) {
    const Kind& kind = kinds[cursor.kind()];
    std::byte* const to = dst + cursor.offset(0);
    const std::byte* const from = src + cursor.offset(1);
    cursor.advance();
    kind.run(to, from, lookahead_of(src + cursor.offset(1), kinds[cursor.kind()].source_lines));
  }
}

int64_t CopyPlan::footprint() const {
  int64_t bytes = 0;
  for (const Pass& pass : passes_) {
    for (const Kind& kind : pass.kinds) {
      for (const BlockMove& move : kind.moves) bytes += move.footprint();
      bytes += std::ssize(kind.blocks) * int64_t{sizeof(Kind::Block)} +
               std::ssize(kind.source_lines) * int64_t{sizeof(int64_t)};
    }
  }
  return bytes;
}

}  // namespace tilewise::cpu
