// cuBLASLt multiplies only int8. Sums wrap, so 64 bits give the result for every integer dtype.

#include "backends/cuda/lanes.cuh"
#include "backends/cuda/overrides.hpp"

namespace tilewise::cuda {
namespace {

constexpr int side = 16;
using Word = std::uint64_t;

__global__ void multiply_tiles(Word* dst, const Word* a, const Word* b, int64_t m, int64_t k,
                               int64_t n, Divider column_tiles, Divider row_tiles) {
  __shared__ Word left[side][side];
  __shared__ Word right[side][side];
  const int y = threadIdx.x / side;
  const int x = threadIdx.x % side;
  uint32_t matrix = blockIdx.x;
  const int64_t column = int64_t{column_tiles.take(matrix)} * side + x;
  const int64_t row = int64_t{row_tiles.take(matrix)} * side + y;
  Word sum = 0;
  for (int64_t first = 0; first < k; first += side) {
    left[y][x] = row < m && first + x < k ? a[(matrix * m + row) * k + first + x] : 0;
    right[y][x] = column < n && first + y < k ? b[(matrix * k + first + y) * n + column] : 0;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < side; ++i) sum += left[y][i] * right[i][x];
    __syncthreads();
  }
  if (row < m && column < n) dst[(matrix * m + row) * n + column] += sum;
}

}  // namespace

void multiply_integers(const Operand& dst, const Operand& a, const Operand& b) {
  const Ints sizes = dst.view.extents();
  const int64_t m = sizes[sizes.size() - 2];
  const int64_t n = sizes.back();
  const int64_t row_tiles = ceil_div(m, side);
  const int64_t column_tiles = ceil_div(n, side);
  const auto words = [](const Operand& operand) { return reinterpret_cast<Word*>(operand.base()); };
  launch({dst.device(), dst.view.volume() / m / n * row_tiles * column_tiles, side * side},
         multiply_tiles, words(dst), words(a), words(b), m, a.view.axes.back().extent, n,
         Divider(column_tiles), Divider(row_tiles));
}

}  // namespace tilewise::cuda
