#include "backends/cpu/copy/cache_lines.hpp"

#include "core/arithmetic.hpp"
#include "layout/boxes.hpp"

namespace tilewise::cpu {

bool is_line_aligned(const View& view, DType dtype) {
  // Faces are whole lines. Among plain axes, those that make up one run need not be.
  const auto in_lines = [&](int64_t elements) {
    return elements * itemsize(dtype) % cache_line == 0;
  };
  View runs = view;
  coalesce({&runs, 1});
  return in_lines(runs.base) && std::ranges::all_of(runs.axes, [&](const Axis& axis) {
           return axis.stride() == 1 || in_lines(axis.stride());
         });
}

std::vector<int64_t> cache_lines(const View& view, DType dtype) {
  const int64_t size = itemsize(dtype);
  const bool aligned = is_line_aligned(view, dtype);
  std::vector<int64_t> lines;
  for (const JointViews& box : cut_into_boxes({view})) {
    // Inner axes that leave no line out are covered as one range of bytes.
    const auto& axes = box[0].axes;
    int outer = box[0].rank();
    int64_t bytes = size;
    for (; outer > 0 && axes[outer - 1].stride() * size < bytes + cache_line; --outer) {
      bytes += (axes[outer - 1].extent - 1) * axes[outer - 1].stride() * size;
    }
    const int64_t first = std::ssize(lines);
    for (int64_t i = 0; i < bytes; i += cache_line) lines.push_back(box[0].base * size + i);
    if (!aligned && bytes > size) lines.push_back(box[0].base * size + bytes - 1);
    for (int dim = outer - 1; dim >= 0; --dim) {
      const int64_t count = std::ssize(lines) - first;
      for (int64_t i = 0; i < count * (axes[dim].extent - 1); ++i) {
        lines.push_back(lines[first + i] + axes[dim].stride() * size);
      }
    }
  }
  std::ranges::sort(lines);
  // Where runs drift against the lines, offsets that share a line here do not in another chunk.
  const int shift = aligned ? 6 : 4;
  const auto repeated =
      std::ranges::unique(lines, {}, [&](int64_t offset) { return offset >> shift; });
  lines.erase(repeated.begin(), repeated.end());
  return lines;
}

}  // namespace tilewise::cpu
