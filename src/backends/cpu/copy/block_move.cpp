#include "backends/cpu/copy/block_move.hpp"

#include "backends/cpu/scratch.hpp"
#include "core/arithmetic.hpp"
#include "layout/algebra.hpp"

namespace tilewise::cpu {
namespace {

using Boxes = std::vector<JointViews>;

/// The index of the box that holds the most elements.
std::size_t largest(const Boxes& boxes) {
  const auto volume = [](const JointViews& box) { return box[0].volume(); };
  return std::ranges::max_element(boxes, {}, volume) - boxes.begin();
}

int64_t typical_run(const Boxes& boxes) { return run_length(boxes[largest(boxes)]); }

std::vector<Step> steps_for(const Boxes& boxes, DType to, DType from, Stores stores) {
  std::vector<Step> steps;
  steps.reserve(boxes.size());
  std::vector<bool> is_spliced(boxes.size());
  for (std::size_t i = 0; i < boxes.size(); ++i) {
    if (is_spliced[i]) continue;
    std::optional<Step> step;
    for (std::size_t k = i + 1; to == from && !step && k < std::min(boxes.size(), i + 8); ++k) {
      if (is_spliced[k]) continue;
      step = splice_step(boxes[i], boxes[k], to);
      is_spliced[k] = step.has_value();
    }
    steps.push_back(step ? *std::move(step) : choose_step(boxes[i], to, from, stores));
  }
  return steps;
}

/// Whether casting run by run is quicker than a further pass over the block.
bool casts_well(int64_t run, DType to, DType from) {
  return to == from || run >= (fused_cast_kernel(to, from, run) != nullptr ? 4 : 128);
}

}  // namespace

BlockMove::BlockMove(const View& dst, DType to, const View& src, DType from, Stores stores) {
  if (stores != Stores::cached && typical_run(cut_into_boxes({dst})) * itemsize(to) < cache_line) {
    stores = Stores::cached;
  }
  const Boxes direct = cut_into_boxes({dst, src});
  if (casts_well(typical_run(direct), to, from)) {
    gather_ = steps_for(direct, to, from, stores);
    if (stores == Stores::cached || choose_step(direct[largest(direct)], to, from, stores).streams)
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
  std::byte* stage = scratch<BlockMove>(2 * largest_block);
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

}  // namespace tilewise::cpu
