#include "backends/cpu/copy/choose_step.hpp"

#include "core/arithmetic.hpp"

#include <bit>
#include <cstdlib>
#include <optional>

namespace tilewise::cpu {
namespace {

/// The loops of a box that no kernel has claimed yet, innermost first, and where they start.
struct Nest {
  SmallVector<Loop, 12> loops;
  Start start;

  std::optional<Loop> take(int64_t Loop::* side, int64_t stride) {
    const Loop* const found = std::ranges::find(loops, stride, side);
    if (found == loops.end()) return std::nullopt;
    const Loop loop = *found;
    loops.erase_at(found - loops.begin());
    return loop;
  }

  /// Turns round a loop that reads backwards, element by element, and takes it.
  std::optional<Loop> take_reversed(int64_t width) {
    const std::optional<Loop> loop = take(&Loop::src, -width);
    if (!loop) return std::nullopt;
    start.dst += (loop->count - 1) * loop->dst;
    start.src += (loop->count - 1) * loop->src;
    return Loop{.count = loop->count, .dst = -loop->dst, .src = width};
  }
};

/// Extends a table of offsets by an outer loop.
void repeat_rows(std::vector<int64_t>& rows, int64_t count, int64_t stride) {
  const int64_t size = std::ssize(rows);
  rows.resize(size * count);
  for (int64_t i = size; i < size * count; ++i) rows[i] = rows[i - size] + stride;
}

std::vector<int64_t> rows_of(int64_t count, int64_t stride) {
  std::vector<int64_t> rows{0};
  repeat_rows(rows, count, stride);
  return rows;
}

/// Hands the loops that are left to the step: one for the kernel to count, the rest as a table.
Step finish(Step step, Nest nest) {
  if (!nest.loops.empty()) {
    // A loop of a few turns would spend more on starting than on moving.
    const Loop* const inner = std::ranges::max_element(
        nest.loops, {}, [&](const Loop& loop) { return std::min<int64_t>(loop.count, 8); });
    const bool long_units = step.length > 2 * cache_line || !step.src_rows.empty();
    const std::size_t chosen = long_units ? 0 : inner - nest.loops.begin();
    step.inner = nest.loops[chosen];
    nest.loops.erase_at(chosen);
  }
  step.starts = {nest.start};
  for (const Loop& loop : nest.loops) {
    const int64_t size = std::ssize(step.starts);
    step.starts.resize(size * loop.count);
    for (int64_t i = size; i < size * loop.count; ++i) {
      const Start earlier = step.starts[i - size];
      step.starts[i] = {.dst = earlier.dst + loop.dst, .src = earlier.src + loop.src};
    }
  }
  return step;
}

/// `across` is contiguous in the source, and `down` in the destination. Loops that continue either
/// are joined to it, so that short dims still fill whole vectors.
Step transpose_step(Nest nest, int width, const Loop& across, const Loop& down) {
  Step step;
  step.dst_rows = rows_of(across.count, across.dst);
  step.src_rows = rows_of(down.count, down.src);
  const auto extend = [&](std::vector<int64_t>& rows, int64_t Loop::* along,
                          int64_t Loop::* other) {
    const int64_t bytes = std::ssize(rows) * width;
    if (bytes % cache_line == 0 || bytes > 8 * cache_line) return false;
    const std::optional<Loop> loop = nest.take(along, bytes);
    if (loop) repeat_rows(rows, loop->count, (*loop).*other);
    return loop.has_value();
  };
  const auto widen = [&] { return extend(step.dst_rows, &Loop::src, &Loop::dst); };
  const auto deepen = [&] { return extend(step.src_rows, &Loop::dst, &Loop::src); };
  while (step.dst_rows.size() < step.src_rows.size() ? widen() || deepen() : deepen() || widen()) {
  }
  step.kernel = transpose_kernel(width, std::min(ssize(step.dst_rows), ssize(step.src_rows)));
  return finish(std::move(step), nest);
}

/// A step that rearranges elements of `width` bytes in registers, if the strides allow one.
std::optional<Step> shuffle_step(Nest nest, int width) {
  const std::optional<Loop> down = nest.take(&Loop::dst, width);
  if (!down) return std::nullopt;
  Step step;
  step.length = down->count;
  if (down->src % width == 0) step.kernel = gather_kernel(width, down->count, down->src / width);
  if (step.kernel != nullptr && down->src <= 0) return finish(std::move(step), nest);

  std::optional<Loop> across = nest.take(&Loop::src, width);
  if (!across) across = nest.take_reversed(width);
  if (!across) {
    if (step.kernel == nullptr) return std::nullopt;
    return finish(std::move(step), nest);
  }
  if (across->dst == down->count * width) {
    if (const Kernel zip = zip_kernel(width, across->count, down->count)) {
      step.kernel = zip;
      step.length = across->count;
      step.src_rows = rows_of(down->count, down->src);
      return finish(std::move(step), nest);
    }
  }
  if (down->src == across->count * width) {
    if (const Kernel unzip = unzip_kernel(width, down->count, across->count)) {
      step.kernel = unzip;
      step.dst_rows = rows_of(across->count, across->dst);
      return finish(std::move(step), nest);
    }
  }
  return transpose_step(nest, width, *across, *down);
}

/// A step for runs that lie close together. Each byte of a run comes from one of `sources`.
std::optional<Step> repack_step(Nest nest, const std::vector<int64_t>& sources) {
  Step step;
  if (nest.loops.empty() || !set_repack_kernel(step, sources, nest.loops[0])) return std::nullopt;
  nest.loops.erase_at(0);
  return finish(std::move(step), nest);
}

/// The same for blocks of several runs, if one or more inner loops stay within a cache line.
std::optional<Step> small_block_step(Nest nest, std::vector<int64_t> sources) {
  if (nest.loops.empty()) return std::nullopt;
  const Loop loop = nest.loops[0];
  if (loop.dst != std::ssize(sources) || loop.dst * loop.count > cache_line) return std::nullopt;
  nest.loops.erase_at(0);
  repeat_rows(sources, loop.count, loop.src);
  const int64_t lowest = std::ranges::min(sources);
  for (int64_t& source : sources) source -= lowest;
  nest.start.src += lowest;
  std::optional<Step> step = repack_step(nest, sources);
  return step ? step : small_block_step(nest, sources);
}

/// The loops round a box's runs.
Nest nest_of(const JointViews& box, DType to, DType from) {
  const View& dst = box[0];
  const View& src = box[1];
  const int64_t run = run_length(box);
  Nest nest{.loops = {},
            .start = {.dst = dst.base * itemsize(to), .src = src.base * itemsize(from)}};
  for (int dim = dst.rank() - (run > 1 ? 2 : 1); dim >= 0; --dim) {
    nest.loops.push_back({.count = dst.axes[dim].extent,
                          .dst = dst.axes[dim].stride() * itemsize(to),
                          .src = src.axes[dim].stride() * itemsize(from)});
  }
  return nest;
}

bool in_lines(int64_t bytes) { return bytes % cache_line == 0; }

bool starts_on_lines(const Step& step) {
  return in_lines(step.inner.dst) && std::ranges::all_of(step.starts, in_lines, &Start::dst);
}

}  // namespace

std::optional<Step> splice_step(const JointViews& first, const JointViews& second, DType dtype) {
  const int64_t size = itemsize(dtype);
  const int64_t length = run_length(first);
  const int64_t bytes = (length + run_length(second)) * size;
  if (second[0].base != first[0].base + length || splice_kernel(bytes) == nullptr)
    return std::nullopt;
  Step step = finish({}, nest_of(first, dtype, dtype));
  const Step other = finish({}, nest_of(second, dtype, dtype));
  const auto follows = [&](const Start& a, const Start& b) {
    return b.dst == a.dst + length * size && b.src >= a.src + bytes;
  };
  if (std::tie(step.inner.count, step.inner.dst, step.inner.src) !=
          std::tie(other.inner.count, other.inner.dst, other.inner.src) ||
      !std::ranges::equal(step.starts, other.starts, follows)) {
    return std::nullopt;
  }
  step.kernel = splice_kernel(bytes);
  step.length = length * size;
  for (const Start& start : other.starts) step.src_rows.push_back(start.src);
  return step;
}

int64_t run_length(const JointViews& box) {
  const bool contiguous = std::ranges::all_of(box, [](const View& view) {
    return view.rank() > 0 && view.axes.back().is_plain() && view.axes.back().stride() == 1;
  });
  return contiguous ? box[0].axes.back().extent : 1;
}

Step choose_step(const JointViews& box, DType to, DType from, Stores stores) {
  const int64_t run = run_length(box);
  Nest nest = nest_of(box, to, from);
  Step step;
  if (to != from) {
    step.length = run;
    step.kernel = fused_cast_kernel(to, from, run);
    if (step.kernel == nullptr) step.kernel = converter_kernel();
    step.convert = converter(to, from);
    return finish(std::move(step), nest);
  }
  // A run of up to 8 bytes moves as one wider element.
  const int64_t bytes = run * itemsize(to);
  const bool aligned = stores == Stores::streaming_aligned;
  const std::vector<int64_t> sources = rows_of(std::min(bytes, cache_line), 1);
  if (std::optional<Step> blocks = small_block_step(nest, sources)) return *std::move(blocks);
  if (bytes <= 8 && std::has_single_bit(static_cast<uint64_t>(bytes))) {
    if (std::optional<Step> shuffle = shuffle_step(nest, static_cast<int>(bytes))) {
      return *std::move(shuffle);
    }
  }
  if (std::optional<Step> runs = repack_step(nest, sources)) return *std::move(runs);
  step.length = bytes;
  step = finish(std::move(step), nest);
  const bool whole_lines = aligned && in_lines(bytes) && starts_on_lines(step);
  const bool streams = stores != Stores::cached && bytes >= (whole_lines ? 1 : 2) * cache_line;
  step.kernel = streams ? streaming_kernel(bytes, whole_lines) : run_kernel(bytes);
  step.streams = streams && (whole_lines || bytes >= 16 * cache_line);
  return step;
}

}  // namespace tilewise::cpu
