#pragma once

// Reductions, softmax and the norms see their operands as rows (the kept dims) of cells (the
// others). A team of threads folds a row into a total, and may then go over it again to write.
//
// A job has: `operands`, their number; `Total`, with `nothing()` and `merge`; `add(total, cells)`;
// `finish(total, row, is_first)`; and, if it `writes`, `write(what finish gave, cells)`.

#include "backends/cuda/lanes.cuh"
#include "backends/cuda/scratch.hpp"

#include <cub/warp/warp_reduce.cuh>

namespace tilewise::cuda {

/// Who works on what.
struct Teams {
  Teams(const JointViews& rows, const JointViews& cells, int64_t units) {
    const auto quickest = [](const View& view) {
      const int64_t stride = view.rank() > 0 ? std::abs(lowest_stride(view.axes.back())) : 0;
      return stride != 0 ? stride : INT64_MAX;
    };
    const int64_t row_count = rows[0].volume();
    const auto power = [](int64_t count, int low, int high) -> int {
      return std::bit_ceil<unsigned>(std::clamp<int64_t>(count, low, high));
    };
    is_interleaved = units < warp_size / 2 || quickest(rows[0]) < quickest(cells[0]);
    size = is_interleaved ? power(units / 4, 1, most_threads / power(row_count, 1, warp_size))
                          : power(units / 4, warp_size, most_threads);
    in_block = power(row_count, 1, most_threads / size);
    blocks = ceil_div(row_count, in_block);
    parts = std::clamp<int64_t>(units / size / 8, 1, ceil_div(ample_blocks, blocks));
    part_units = ceil_div(units, parts);
  }

  /// Whether neighbouring threads have different rows, because those are neighbours in memory.
  bool is_interleaved;
  int size;
  int in_block;
  uint32_t blocks;
  /// Few long rows are shared among several blocks, whose totals a second launch merges.
  uint32_t parts;
  uint32_t part_units;
};

template <int N>
struct RowSpace {
  Walk<N> rows;
  Walk<N> cells;
  Buffers<N> buffers;
  Teams teams;
};

template <int N>
struct Row {
  /// For an operand that has one value for the row.
  __device__ Span operator[](int k) const {
    return {space.buffers.data[k], starts[k], 0, 1, space.buffers.dtypes[k]};
  }

  const RowSpace<N>& space;
  int64_t starts[N];
};

/// One unit of a row.
template <int N>
struct Cells {
  __device__ Span operator[](int k) const {
    return row.space.buffers.at(k, row.space.cells, unit, row.starts[k]);
  }
  __device__ int count() const { return row.space.cells.lanes(unit); }

  const Row<N>& row;
  uint32_t unit;
};

/// Every member gets it, and all threads of the block take part.
template <class Total>
__device__ Total team_total(const Total& own, const Teams& teams, int team) {
  using WarpReduce = cub::WarpReduce<Total>;
  __shared__ typename WarpReduce::TempStorage exchange[most_threads / warp_size];
  __shared__ Total shares[most_threads];
  if (teams.size == 1) return own;
  int first = team;
  int step = teams.in_block;
  int count = teams.size;
  if (teams.is_interleaved) {
    shares[threadIdx.x] = own;
  } else {
    const int warp = threadIdx.x / warp_size;
    const Total total = WarpReduce(exchange[warp]).Reduce(own, [](Total a, const Total& b) {
      a.merge(b);
      return a;
    });
    if (threadIdx.x % warp_size == 0) shares[warp] = total;
    count /= warp_size;
    first *= count;
    step = 1;
  }
  __syncthreads();
  Total total = shares[first];
  for (int i = 1; i < count; ++i) total.merge(shares[first + i * step]);
  return total;
}

enum class Pass : std::uint8_t { only, fold_parts, merge_parts };

template <class Job>
__global__ void __launch_bounds__(most_threads)
    run_rows(const __grid_constant__ RowSpace<Job::operands> space, const __grid_constant__ Job job,
             Pass pass, typename Job::Total* part_totals) {
  constexpr int n = Job::operands;
  const Teams& teams = space.teams;
  const int team = teams.is_interleaved ? threadIdx.x % teams.in_block : threadIdx.x / teams.size;
  const int member = teams.is_interleaved ? threadIdx.x / teams.in_block : threadIdx.x % teams.size;
  const uint32_t part = blockIdx.x / teams.blocks;
  const uint32_t number = blockIdx.x % teams.blocks * teams.in_block + team;
  const bool has_row = number < space.rows.count();
  Row<n> row{space, {}};
#pragma unroll
  for (int k = 0; k < n; ++k) row.starts[k] = space.rows.offset(k, has_row ? number : 0);
  const uint32_t begin = part * teams.part_units + member;
  const uint32_t end = has_row ? std::min(space.cells.count(), (part + 1) * teams.part_units) : 0;

  auto total = Job::Total::nothing();
  if (job.folds) {
    if (pass != Pass::merge_parts) {
      for (uint32_t unit = begin; unit < end; unit += teams.size)
        job.add(total, Cells<n>{row, unit});
    } else if (has_row) {
      for (uint32_t i = member; i < teams.parts; i += teams.size)
        total.merge(part_totals[number * teams.parts + i]);
    }
    total = team_total(total, teams, team);
  }
  if (!has_row) return;
  if (pass == Pass::fold_parts) {
    if (member == 0) part_totals[number * teams.parts + part] = total;
  } else if constexpr (Job::writes) {
    const auto finished = job.finish(total, row, member == 0 && part == 0);
    for (uint32_t unit = begin; unit < end; unit += teams.size)
      job.write(finished, Cells<n>{row, unit});
  } else {
    job.finish(total, row, member == 0);
  }
}

/// The operands have the same extents, and the first decides the order. `dims` has a bit for each
/// dim of the cells. Returns false, having done nothing, if the cells are too scattered for a walk.
template <class Job>
bool for_rows(const Job& job, const std::array<const Operand*, Job::operands>& operands,
              std::uint64_t dims) {
  constexpr int n = Job::operands;
  JointViews rows = views_of(operands);
  JointViews cells = split_off(rows, dims);
  require_walkable("a reduction", cells[0].volume());
  if (cells[0].volume() == 0) {
    cells.assign(n, dense_view(Ints{0}));
  } else {
    coalesce(cells);
  }
  if (dim_to_cut(cells, Unit::lanes, Walk<n>::most_dims)) return false;
  const Walk<n> cell_walk(cells, Unit::lanes);
  for_each_part(rows, Unit::element, Walk<n>::most_dims, [&](const JointViews& part) {
    const Teams teams(part, cells, cell_walk.count());
    const RowSpace<n> space{{part, Unit::element}, cell_walk, Buffers<n>(operands), teams};
    Grid grid{operands[0]->device(), int64_t{teams.blocks} * teams.parts,
              teams.size * teams.in_block};
    if (teams.parts == 1 || !job.folds)
      return launch(grid, run_rows<Job>, space, job, Pass::only, nullptr);
    using Total = typename Job::Total;
    const Scratch totals({space.rows.count(), teams.parts, sizeof(Total)}, uint8, grid.device);
    launch(grid, run_rows<Job>, space, job, Pass::fold_parts, totals.as<Total>());
    if (!Job::writes) grid.blocks = teams.blocks;
    launch(grid, run_rows<Job>, space, job, Pass::merge_parts, totals.as<Total>());
  });
  return true;
}

/// Whether kernels that compute in float32 take the tensor.
inline bool is_narrow(const Tensor& tensor) { return tensor.dtype() != float64; }

}  // namespace tilewise::cuda
