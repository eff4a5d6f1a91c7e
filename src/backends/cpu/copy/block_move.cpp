#include "backends/cpu/copy/block_move.hpp"

#include <tilewise/storage.hpp>

#include "core/arithmetic.hpp"
#include "layout/algebra.hpp"

namespace tilewise::cpu {
namespace {

using Boxes = std::vector<JointViews>;

/// The run length of the box that holds the most elements.
int64_t typical_run(const Boxes& boxes) {
  return run_length(
      *std::ranges::max_element(boxes, {}, [](const JointViews& box) { return box[0].volume(); }));
}

std::vector<Step> steps_for(const Boxes& boxes, DType to, DType from, Stores stores) {
  std::vector<Step> steps;
  steps.reserve(boxes.size());
  for (const JointViews& box : boxes) steps.push_back(choose_step(box, to, from, stores));
  return steps;
}

/// Whether casting run by run is quicker than a further pass over the block.
bool casts_well(int64_t run, DType to, DType from) {
  return to == from || run >= (fused_cast_kernel(to, from, run) != nullptr ? 4 : 128);
}

}  // namespace

BlockMove::BlockMove(const View& dst, DType to, const View& src, DType from, Stores stores) {
  const Boxes direct = cut_into_boxes({dst, src});
  const int64_t run = typical_run(direct);
  const bool streams_well = to == from && run * itemsize(to) >= 16 * cache_line;
  if (stores == Stores::cached ? casts_well(run, to, from) : streams_well) {
    gather_ = steps_for(direct, to, from, stores);
    return;
  }

  Mirror stage = mirror(dst);
  if (stage.size * std::max(itemsize(to), itemsize(from)) > largest_block) {
    stage = {.view = dense_view(dst.extents()), .size = dst.volume()};
  }
  const Boxes gathered = cut_into_boxes({stage.view, src});
  const DType staged = casts_well(typical_run(gathered), to, from) ? to : from;
  gather_ = steps_for(gathered, staged, from, Stores::cached);
  if (staged != to) convert_ = converter(to, from);
  staged_elements_ = stage.size;
  drain_ = steps_for(cut_into_boxes({dst, stage.view}), to, to, stores);
}

void BlockMove::run_staged(std::byte* dst, const std::byte* src, Lookahead& ahead) const {
  thread_local const Storage scratch(2 * largest_block);
  std::byte* stage = scratch.data();
  for (const Step& step : gather_) step.kernel(step, stage, src, ahead);
  if (convert_ != nullptr) {
    convert_(stage + largest_block, stage, staged_elements_);
    stage += largest_block;
  }
  for (const Step& step : drain_) step.kernel(step, dst, stage, ahead);
}

int64_t BlockMove::footprint() const {
  std::size_t bytes = sizeof(BlockMove);
  for (const auto* steps : {&gather_, &drain_}) {
    for (const Step& step : *steps) {
      bytes += sizeof(Step) + step.starts.size() * sizeof(Start) +
               (step.dst_rows.size() + step.src_rows.size()) * sizeof(int64_t);
    }
  }
  return static_cast<int64_t>(bytes);
}

std::vector<int64_t> cache_lines(const View& view, DType dtype) {
  const int64_t size = itemsize(dtype);
  std::vector<int64_t> lines;
  for (const JointViews& box : cut_into_boxes({view})) {
    // Inner axes that leave no line out are covered as one range of bytes.
    const auto& axes = box[0].axes;
    int outer = box[0].rank();
    int64_t range = size;
    for (; outer > 0 && axes[outer - 1].stride() * size < range + cache_line; --outer) {
      range += (axes[outer - 1].extent - 1) * axes[outer - 1].stride() * size;
    }
    const int64_t first = std::ssize(lines);
    const int64_t base = box[0].base * size;
    for (int64_t i = 0; i < range; i += cache_line) lines.push_back(base + i);
    const bool aligned = std::all_of(axes.begin(), axes.begin() + outer, [&](const Axis& axis) {
      return axis.stride() * size % cache_line == 0;
    });
    if (!aligned && range > size) lines.push_back(base + range - 1);
    for (int dim = outer - 1; dim >= 0; --dim) {
      const int64_t count = std::ssize(lines) - first;
      for (int64_t i = 0; i < count * (axes[dim].extent - 1); ++i) {
        lines.push_back(lines[first + i] + axes[dim].stride() * size);
      }
    }
  }
  std::ranges::sort(lines);
  const auto repeated = std::ranges::unique(lines, {}, [](int64_t offset) { return offset >> 6; });
  lines.erase(repeated.begin(), repeated.end());
  return lines;
}

}  // namespace tilewise::cpu
