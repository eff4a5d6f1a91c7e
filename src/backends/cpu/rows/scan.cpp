// The scan primitive.

#include "backends/cpu/overrides.hpp"
#include "backends/cpu/plan_cache.hpp"
#include "backends/cpu/rows/scan_kernels.hpp"
#include "core/parallel.hpp"
#include "layout/algebra.hpp"

namespace tilewise::cpu {
namespace {

struct ScanPlan {
  ScanPlan(const JointViews& rows, int size, int width, int64_t budget)
      : grid(grid_of(rows, std::array{size, size}, budget)) {
    for (int kind = 0; kind < grid.kinds(); ++kind) {
      kinds.emplace_back(JointViews{grid.chunk(rows[0], kind), grid.chunk(rows[1], kind)},
                         std::array{size, size}, width);
    }
  }
  int64_t footprint() const {
    return std::ssize(kinds) * std::ssize(kinds[0].all) * int64_t{sizeof(Segment)};
  }

  ChunkGrid grid;
  std::vector<Segments> kinds;
};

/// Widens a slab of the longest dim at a time. Along `dim`, each starts from the sum before it.
void scan_as_int64(const Operand& dst, const Operand& src, int dim) {
  constexpr int64_t slab_elements = 1 << 19;
  Ints extents = dst.view.extents();
  const int cut = static_cast<int>(std::ranges::max_element(extents) - extents.begin());
  const int64_t length = extents[cut];
  const int64_t step = std::min(length, ceil_div(slab_elements, dst.view.volume() / length));
  const auto part = [&](Operand operand, int64_t start, int64_t count) {
    operand.view.slice(cut, start, count);
    return operand;
  };
  const LongCall long_call(dst.view.volume() * 24);
  const Storage wide(dst.view.volume() / length * (step + 1) * 8);
  for (int64_t start = 0; start < length; start += step) {
    const int64_t count = std::min(step, length - start);
    const int64_t carried = cut == dim && start > 0 ? 1 : 0;
    extents[cut] = carried + count;
    const Operand sums(wide, int64, dense_view(extents));
    if (carried > 0) copy_one(part(sums, 0, 1), part(dst, start - 1, 1));
    copy_one(part(sums, carried, count), part(src, start, count));
    cpu::scan(sums, sums, dim);
    copy_one(part(dst, start, count), part(sums, carried, count));
  }
}

}  // namespace

bool scan(const Operand& dst, const Operand& src, int dim) {
  if (dst.view.volume() == 0) return true;
  if (is_integer(dst.dtype) && itemsize(dst.dtype) < 8) {
    scan_as_int64(dst, src, dim);
    return true;
  }
  const bool horizontal = runs_in_faces(dst.view.axes[dim]);
  bool readable = src.dtype == dst.dtype && (!horizontal || runs_in_faces(src.view.axes[dim]));
  for (int other = 0; other < dst.view.rank(); ++other) {
    readable = readable && (lowest_stride(dst.view.axes[other]) != 1 ||
                            lowest_stride(src.view.axes[other]) == 1);
  }
  if (!readable) copy_one(dst, src);
  const Operand& source = readable ? src : dst;

  const int size = itemsize(dst.dtype);
  PlanKey key;
  key.add(size << 8 | dim);
  key.add(source.view);
  key.add(dst.view);
  const auto plan = cached_plan<ScanPlan>(key, [&] {
    const JointViews rows = RowsAndCells({source.view, dst.view}, std::uint64_t{1} << dim).rows;
    const int64_t budget = horizontal ? std::clamp<int64_t>(rows[0].volume() / 8, 1, 256)
                                      : std::clamp<int64_t>(rows[0].volume() / 2, 32, 1024);
    return ScanPlan(rows, size, horizontal ? 1 : vector_lanes(), budget);
  });
  const ScanKernel kernel = scan_kernel(dst.dtype, horizontal);
  parallel_for(plan->grid.count(), dst.view.volume() * 24, [&](int64_t begin, int64_t end) {
    ChunkGrid::Cursor at(plan->grid, begin);
    for (int64_t chunk = begin; chunk < end; ++chunk, at.advance()) {
      kernel(plan->kinds[at.kind()], source.base() + at.offset(0), source.view.axes[dim],
             dst.base() + at.offset(1), dst.view.axes[dim]);
    }
  });
  return true;
}

}  // namespace tilewise::cpu
