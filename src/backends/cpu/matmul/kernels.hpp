#pragma once

// The inner loops of matmul. `a` and `c` are row-major, in the type that sums are
// kept in: float32, float64 or int64. Strides and offsets are in bytes.

#include "backends/cpu/rows/row_plan.hpp"

namespace tilewise::cpu {

inline constexpr int tile_rows = 6;
inline constexpr int most_tile_vectors = 4;

/// `c` = or += `a` [rows, depth] times `b` [depth, columns], for one tile of sums in registers.
struct TileCall {
  int64_t depth;
  const std::byte* a;
  int64_t a_stride;
  /// The first row of each vector of columns.
  std::array<const std::byte*, most_tile_vectors> b;
  int64_t b_stride;
  /// From an element of `b` to one that will be needed soon, if `b` is not in cache.
  int64_t b_ahead;
  std::byte* c;
  int64_t c_stride;
  bool adds;
};
using TileKernel = void (*)(const TileCall& call);

/// `c` [rows, columns] = or += the inner products of rows of `a` and of `b`. A segment of `depth`
/// has an offset in `b` and one in `a`.
struct DotCall {
  static constexpr int most_rows = 4;
  static constexpr int columns = 4;

  const Segments* depth;
  const std::byte* a;
  int64_t a_stride;
  std::array<const std::byte*, columns> b;
  int64_t b_ahead;
  std::byte* c;
  int64_t c_stride;
  bool adds;
};
using DotKernel = void (*)(const DotCall& call);

/// The kernels for one dtype of `b`.
struct MatmulKernels {
  int lanes;
  int tile_vectors;
  /// By rows - 1 and vectors - 1, for `b` in cache and in the type of the sums.
  std::array<std::array<TileKernel, most_tile_vectors>, tile_rows> tiles;
  /// By rows - 1, with all vectors, for `b` in memory. Null unless it is a narrow float.
  std::array<TileKernel, tile_rows> streaming_tiles;
  std::array<DotKernel, DotCall::most_rows> dots;

  int strip() const { return lanes * tile_vectors; }
};
const MatmulKernels& matmul_kernels(DType b);

}  // namespace tilewise::cpu
