// The planner cuts a copy into boxes of plain strides. Each is moved directly if both sides run the
// same way, and through a tile in shared memory if not.

#include "backends/cuda/lanes.cuh"
#include "backends/cuda/scratch.hpp"

#include <numeric>
#include <utility>

namespace tilewise::cuda {
namespace {

using BoxWalk = Walk<2, 12>;
using Word16 = Lanes<uint32_t, 4>;
constexpr int to = 0;
constexpr int from = 1;

/// Each thread has this many loads under way before it stores.
constexpr int batch = 4;

template <class Word>
__global__ void move_directly(Word* dst, const Word* src, const __grid_constant__ BoxWalk walk) {
  const uint32_t first = blockIdx.x * blockDim.x * batch + threadIdx.x;
  Word words[batch];
#pragma unroll
  for (int i = 0; i < batch; ++i) {
    const uint32_t unit = first + i * blockDim.x;
    if (unit < walk.count()) words[i] = src[walk.offset(from, unit)];
  }
#pragma unroll
  for (int i = 0; i < batch; ++i) {
    const uint32_t unit = first + i * blockDim.x;
    if (unit < walk.count()) dst[walk.offset(to, unit)] = words[i];
  }
}

/// A tile's rows are contiguous in the source, and its columns in the destination. Either may be
/// several short dims, so a block first lists where its rows and columns start.
struct Transposition {
  static constexpr int longest_side = 256;

  BoxWalk rows, columns, outer;
  int row_bits, column_bits;
  Divider row_tiles, column_tiles;
};

/// Elements move `Width` at a time, on both sides.
template <class Word, int Width>
__global__ void transpose(Word* dst, const Word* src, const __grid_constant__ Transposition plan) {
  using Vector = Lanes<Word, Width>;
  const uint32_t height = 1U << plan.row_bits;
  const uint32_t width = 1U << plan.column_bits;
  auto* const row_starts = reinterpret_cast<int64_t (*)[2]>(shared_memory());
  auto* const column_starts = row_starts + height;
  auto* const tile = reinterpret_cast<Word*>(column_starts + width);
  // A column then falls into different banks.
  const uint32_t pitch = width + (sizeof(Word) < 4 ? 4 / sizeof(Word) : 1);

  uint32_t block = blockIdx.x;
  const uint32_t first_row = plan.row_tiles.take(block) * height;
  const uint32_t first_column = plan.column_tiles.take(block) * width;
  const uint32_t rows = std::min(height, plan.rows.count() - first_row);
  const uint32_t columns = std::min(width, plan.columns.count() - first_column);
  for (uint32_t i = threadIdx.x; i < 2 * rows; i += blockDim.x)
    row_starts[i / 2][i % 2] =
        plan.rows.offset(i % 2, first_row + i / 2) + plan.outer.offset(i % 2, block);
  for (uint32_t i = threadIdx.x; i < 2 * columns; i += blockDim.x)
    column_starts[i / 2][i % 2] = plan.columns.offset(i % 2, first_column + i / 2);
  __syncthreads();

  const uint32_t step = blockDim.x * Width;
  for (uint32_t start = threadIdx.x * Width; start < rows * width; start += batch * step) {
    Vector vectors[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const uint32_t row = (start + i * step) >> plan.column_bits;
      const uint32_t column = (start + i * step) & (width - 1);
      if (row < rows && column < columns)
        vectors[i] = *reinterpret_cast<const Vector*>(
            src + (row_starts[row][from] + column_starts[column][from]));
    }
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const uint32_t row = (start + i * step) >> plan.column_bits;
      const uint32_t column = (start + i * step) & (width - 1);
      if (row >= rows || column >= columns) continue;
#pragma unroll
      for (int lane = 0; lane < Width; ++lane) tile[row * pitch + column + lane] = vectors[i][lane];
    }
  }
  __syncthreads();

  for (uint32_t place = threadIdx.x * Width; place < columns * height; place += step) {
    const uint32_t column = place >> plan.row_bits;
    const uint32_t row = place & (height - 1);
    if (row >= rows) continue;
    Vector vector;
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) vector[lane] = tile[(row + lane) * pitch + column];
    *reinterpret_cast<Vector*>(dst + (row_starts[row][to] + column_starts[column][to])) = vector;
  }
}

/// Two views of plain axes, ordered by the destination, on elements of `size` bytes.
struct Box {
  /// Whether `side` can move `count` neighbours on `dim` as one aligned access.
  bool has_vectors(int side, int dim, int count) const {
    const auto& axes = views[side].axes;
    bool fits = axes[dim].stride() == 1 && axes[dim].extent % count == 0 &&
                reinterpret_cast<std::uintptr_t>(data[side]) % (count * size) == 0;
    for (int other = 0; other < views[side].rank(); ++other)
      fits = fits && (other == dim || axes[other].stride() % count == 0);
    return fits;
  }

  /// Neighbours that stay neighbours become elements of up to 16 bytes.
  void widen() {
    while (size < 16 && rank() > 0 && has_vectors(to, rank() - 1, 2) &&
           has_vectors(from, rank() - 1, 2)) {
      size *= 2;
      for (View& view : views) {
        for (Axis& axis : view.axes) axis.strides[2] /= 2;
        view.axes.back() = Axis::plain(view.axes.back().extent / 2, 1);
      }
      coalesce(views);
    }
  }

  int rank() const { return views[to].rank(); }

  /// A walk over `dims`, of which the first is the quickest.
  BoxWalk walk(const Ints& dims) const {
    JointViews chosen(2);
    for (const int side : {to, from}) {
      for (const int64_t dim : dims) chosen[side].axes.insert_at(0, views[side].axes[dim]);
    }
    return {chosen, Unit::element};
  }

  Device device;
  std::array<std::byte*, 2> data;
  JointViews views;
  int size;
};

/// Each side in turn takes its quickest dims, until its runs fill a tile's side.
struct Sides {
  explicit Sides(const Box& box) {
    Ints by_source(box.rank(), 0);
    std::iota(by_source.begin(), by_source.end(), 0);
    const auto stride = [&](int64_t dim) { return std::abs(box.views[from].axes[dim].stride()); };
    std::ranges::sort(by_source, {},
                      [&](int64_t dim) { return std::pair(stride(dim) == 0, stride(dim)); });
    for (int dim = box.rank() - 1; dim >= 0; --dim) outer.push_back(dim);
    const Ints by_destination = outer;
    std::array<int64_t, 2> lengths{1, 1};
    for (int place = 0; place < box.rank(); ++place) {
      for (const int side : {to, from}) {
        const int64_t dim = (side == to ? by_destination : by_source)[place];
        const int64_t* const left = std::ranges::find(outer, dim);
        if (left == outer.end() || lengths[side] >= Transposition::longest_side) continue;
        outer.erase_at(left - outer.begin());
        dims[side].push_back(dim);
        lengths[side] *= box.views[to].axes[dim].extent;
      }
    }
    transposes =
        box.rank() > 1 && by_source[0] != by_destination[0] && stride(by_destination[0]) != 0;
  }

  std::array<Ints, 2> dims;
  Ints outer;
  bool transposes;
};

template <class Word>
void move_box(const Box& box) {
  auto* const dst = reinterpret_cast<Word*>(box.data[to]);
  const auto* const src = reinterpret_cast<const Word*>(box.data[from]);
  const Sides sides(box);
  if (!sides.transposes) {
    const BoxWalk walk(box.views, Unit::element);
    launch(Grid::covering(box.device, ceil_div(walk.count(), batch)), move_directly<Word>, dst, src,
           walk);
    return;
  }
  const BoxWalk rows = box.walk(sides.dims[to]);
  const BoxWalk columns = box.walk(sides.dims[from]);
  const BoxWalk outer = box.walk(sides.outer);
  // A tile of up to 16 KiB, as near to a square as its sides allow.
  const auto limit = [](const BoxWalk& side) {
    return std::bit_width(std::min<uint32_t>(side.count(), Transposition::longest_side) - 1);
  };
  constexpr int tile_bits = std::countr_zero(16 * kib / sizeof(Word));
  const int column_bits =
      std::min<int>(limit(columns), std::max<int>(tile_bits / 2, tile_bits - limit(rows)));
  const int row_bits = std::min<int>(limit(rows), tile_bits - column_bits);
  const int height = 1 << row_bits;
  const int width = 1 << column_bits;
  const int64_t row_tiles = ceil_div(rows.count(), height);
  const int64_t column_tiles = ceil_div(columns.count(), width);

  constexpr int most = 16 / sizeof(Word);
  const bool has_vectors = box.has_vectors(to, sides.dims[to][0], most) &&
                           box.has_vectors(from, sides.dims[from][0], most);
  const Grid grid{
      box.device, row_tiles * column_tiles * outer.count(),
      std::clamp(height * width / batch / (has_vectors ? most : 1), warp_size, most_threads),
      (height + width) * 16 + height * (width * box.size + std::max(box.size, 4))};
  launch(grid, has_vectors ? transpose<Word, most> : transpose<Word, 1>, dst, src,
         {rows, columns, outer, row_bits, column_bits, Divider(row_tiles), Divider(column_tiles)});
}

void move_bits(const Operand& dst, const Operand& src) {
  const int size = itemsize(dst.dtype);
  for (JointViews& planned : cut_into_boxes({dst.view, src.view})) {
    for_each_part(std::move(planned), Unit::element, BoxWalk::most_dims, [&](JointViews views) {
      const std::array data{dst.storage->data() + std::exchange(views[to].base, 0) * size,
                            src.storage->data() + std::exchange(views[from].base, 0) * size};
      Box box{dst.device(), data, std::move(views), size};
      box.widen();
      if (box.size == 16) return move_box<Word16>(box);
      visit_word(box.size, [&]<class Word>() { move_box<Word>(box); });
    });
  }
}

struct Argument {
  std::byte bytes[most_threads];
};

__global__ void write_argument(std::byte* dst, const __grid_constant__ Argument argument) {
  dst[threadIdx.x] = argument.bytes[threadIdx.x];
}

}  // namespace

void copy_one(const Operand& dst, const Operand& src) {
  if (dst.view.volume() == 0) return;
  if (is_block_float(src.dtype)) return unpack(dst, src);
  if (dst.dtype == src.dtype) return move_bits(dst, src);
  // A program with no code gives its input, which is cast as it is stored.
  cuda::map(dst, {.inputs = 1}, {&src, 1});
}

bool copy(std::span<const primitives::Transfer> transfers) {
  for (const auto& [dst, src] : transfers) copy_one(dst, src);
  return true;
}

bool write_as_argument(Device device, std::byte* dst, std::span<const std::byte> bytes) {
  Argument argument{};
  if (bytes.size() > sizeof(argument)) return false;
  std::ranges::copy(bytes, argument.bytes);
  launch(Grid::covering(device, std::ssize(bytes)), write_argument, dst, argument);
  return true;
}

}  // namespace tilewise::cuda
