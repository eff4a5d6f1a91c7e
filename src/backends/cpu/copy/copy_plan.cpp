#include "backends/cpu/copy/copy_plan.hpp"

#include "core/arithmetic.hpp"

namespace tilewise::cpu {
static int64_t knob(const char* n, int64_t d) {
  const char* v = getenv(n);
  return v ? atol(v) : d;
}

CopyPlan::CopyPlan(View dst, DType to, View src, DType from, Stores stores) {
  dst.base = 0;
  src.base = 0;
  JointViews views{dst, src};
  coalesce(views);
  // Whole periods of three or four ragged axes outgrow a block. Such a copy takes a pass a box.
  const int width = std::max(itemsize(to), itemsize(from));
  if (ChunkGrid::smallest_chunk(views) * width <= BlockMove::largest_block) {
    add_pass(views, to, from, stores);
    return;
  }
  for (const JointViews& box : cut_into_boxes(views)) add_pass(box, to, from, stores);
}

void CopyPlan::add_pass(const JointViews& views, DType to, DType from, Stores stores) {
  const bool streams = stores == Stores::streaming;
  const std::array sides{ChunkGrid::Side{.itemsize = itemsize(to),
                                         .weight = (int)(streams ? knob("SD", 1) : knob("CD", 1))},
                         ChunkGrid::Side{.itemsize = itemsize(from),
                                         .weight = (int)(streams ? knob("SS", 1) : knob("CS", 1))}};
  const int64_t bytes = (streams ? knob("SB", 32) : knob("CB", 16)) * kib;
  const int64_t elements = bytes / std::max(itemsize(to), itemsize(from));
  Pass pass{.grid = ChunkGrid(views, sides, elements, streams ? knob("SL", 1) : knob("CL", 0)),
            .kinds = {}};
  for (int kind = 0; kind < pass.grid.kinds(); ++kind) {
    const View dst = pass.grid.chunk(views[0], kind);
    const View src = pass.grid.chunk(views[1], kind);
    Kind& added = pass.kinds.emplace_back(
        Kind{.move = BlockMove(dst, to, src, from, stores), .source_lines = {}});
    if (!streams) continue;
    added.source_lines = cache_lines(src, from);
    const int64_t written = ceil_div(dst.volume() * itemsize(to), cache_line);
    added.lookahead_rate =
        std::max<int64_t>(1, (std::ssize(added.source_lines) + written / 2) / written);
  }
  chunks_ += pass.grid.count();
  passes_.push_back(std::move(pass));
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
    const BlockMove& move = kinds[cursor.kind()].move;
    std::byte* const to = dst + cursor.offset(0);
    const std::byte* const from = src + cursor.offset(1);
    cursor.advance();
    const Kind& next = kinds[cursor.kind()];
    Lookahead ahead{.base = src + cursor.offset(1),
                    .next = next.source_lines.data(),
                    .end = next.source_lines.data() + next.source_lines.size(),
                    .rate = next.lookahead_rate};
    move(to, from, ahead);
    ahead.fetch(ahead.end - ahead.next);
  }
}

int64_t CopyPlan::footprint() const {
  int64_t bytes = 0;
  for (const Pass& pass : passes_) {
    for (const Kind& kind : pass.kinds) {
      bytes += kind.move.footprint() + std::ssize(kind.source_lines) * int64_t{sizeof(int64_t)};
    }
  }
  return bytes;
}

}  // namespace tilewise::cpu
