// Running sums. A row is taken by one thread where rows are neighbours in memory, else by a block.
// Few long rows are cut into parts, whose sums a first launch finds.

#include "backends/cuda/lanes.cuh"
#include "backends/cuda/scratch.hpp"

#include <cub/block/block_scan.cuh>

namespace tilewise::cuda {
namespace {

constexpr int team_threads = 128;
enum : std::uint8_t { source, destination };

struct Scan {
  Walk<2> rows;
  Walk<2, 1> cells;
  Buffers<2> buffers;
  bool by_block;
  /// For all rows of one part.
  uint32_t blocks;
  uint32_t parts;
  uint32_t part_units;
};

/// The sum of the threads before this one. `total` is set to that of the whole team.
template <class T>
__device__ T sum_before(T own, T& total, bool by_block) {
  using BlockScan = cub::BlockScan<T, team_threads>;
  __shared__ typename BlockScan::TempStorage exchange;
  T before = 0;
  total = own;
  if (!by_block) return before;
  BlockScan(exchange).ExclusiveSum(own, before, total);
  __syncthreads();
  return before;
}

template <class T>
__global__ void scan_rows(const __grid_constant__ Scan scan, T* part_sums, bool writes) {
  const uint32_t part = blockIdx.x / scan.blocks;
  const uint32_t block = blockIdx.x % scan.blocks;
  const uint32_t row = scan.by_block ? block : block * blockDim.x + threadIdx.x;
  if (row >= scan.rows.count()) return;
  const uint32_t member = scan.by_block ? threadIdx.x : 0;
  const uint32_t team = scan.by_block ? team_threads : 1;

  T carry = 0;
  if (writes && part > 0) {
    T earlier = 0;
    for (uint32_t i = member; i < part; i += team) earlier += part_sums[row * scan.parts + i];
    sum_before(earlier, carry, scan.by_block);
  }
  const int64_t starts[]{scan.rows.offset(source, row), scan.rows.offset(destination, row)};
  const uint32_t end = std::min(scan.cells.count(), (part + 1) * scan.part_units);
  for (uint32_t first = part * scan.part_units; first < end; first += team) {
    const uint32_t unit = first + member;
    const int count = unit < end ? scan.cells.lanes(unit) : 0;
    Lanes<T> values{};
    if (count > 0) values = read<T>(scan.buffers.at(source, scan.cells, unit, starts[source]));
    T own = 0;
#pragma unroll
    for (int i = 0; i < lane_count; ++i) values[i] = own += i < count ? values[i] : 0;
    T total;
    const T before = carry + sum_before(own, total, scan.by_block);
    carry += total;
    if (!writes || count == 0) continue;
#pragma unroll
    for (int i = 0; i < lane_count; ++i) values[i] += before;
    write(scan.buffers.at(destination, scan.cells, unit, starts[destination]), values);
  }
  if (!writes && member == 0) part_sums[row * scan.parts + part] = carry;
}

template <class T>
void run(const Scan& scan, Device device, int threads) {
  const Grid grid{device, int64_t{scan.blocks} * scan.parts, threads};
  if (scan.parts == 1) return launch(grid, scan_rows<T>, scan, nullptr, true);
  const Scratch sums({scan.rows.count(), scan.parts}, dtype_of<T>(), device);
  for (const bool writes : {false, true}) launch(grid, scan_rows<T>, scan, sums.as<T>(), writes);
}

}  // namespace

bool scan(const Operand& dst, const Operand& src, int dim) {
  if (dst.view.volume() == 0) return true;
  const std::array operands{&src, &dst};
  JointViews rows = views_of(operands);
  const JointViews cells = split_off(rows, 1ULL << dim);
  require_walkable("cumsum", cells[0].volume());
  if (dim_to_cut(cells, Unit::lanes, 1)) {
    const Scratch dense(src, dst.dtype);
    cuda::scan(*dense, *dense, dim);
    copy_one(dst, *dense);
    return true;
  }
  const Walk<2, 1> cell_walk(cells, Unit::lanes);
  for_each_part(rows, Unit::element, Walk<2>::most_dims, [&](const JointViews& part) {
    const Walk<2> row_walk(part, Unit::element);
    const int64_t units = cell_walk.count();
    const bool by_block = units >= warp_size && (row_walk.count() < warp_size ||
                                                 std::abs(cell_walk.lane_stride(source)) == 1);
    const Grid grid = by_block ? Grid{dst.device(), row_walk.count(), team_threads}
                               : Grid::covering(dst.device(), row_walk.count(), team_threads);
    const int64_t parts = std::clamp<int64_t>(units / (by_block ? 2 * team_threads : warp_size), 1,
                                              ceil_div(ample_blocks, grid.blocks));
    const Scan scan{row_walk,
                    cell_walk,
                    Buffers<2>(operands),
                    by_block,
                    static_cast<uint32_t>(grid.blocks),
                    static_cast<uint32_t>(parts),
                    static_cast<uint32_t>(ceil_div(units, parts))};
    is_floating_point(dst.dtype) ? run<double>(scan, grid.device, grid.threads)
                                 : run<std::uint64_t>(scan, grid.device, grid.threads);
  });
  return true;
}

}  // namespace tilewise::cuda
