#pragma once

// The inner loops of matmul. `a` and `c` are in the type that sums are
// kept in: float32, float64, int32 or int64. Strides and offsets are in bytes.

#include "backends/cpu/rows/row_plan.hpp"

namespace tilewise::cpu {

inline constexpr int tile_rows = 6;
inline constexpr int most_tile_vectors = 4;

/// The depth goes in spans of this many, as it does through the faces of tiles.
inline constexpr int span_depth = 16;

/// Evenly spaced runs of memory, which a kernel asks for a few lines at a time while it computes.
struct Upcoming {
  [[gnu::always_inline]] void fetch() {
    for (int64_t i = 0; i < pace && runs > 0; ++i) {
      __builtin_prefetch(run + done, 0, 2);
      done += 64;
      if (done < run_bytes) continue;
      done = 0;
      run += stride;
      --runs;
    }
  }

  const std::byte* run = nullptr;
  int64_t run_bytes = 0;
  int64_t stride = 0;
  int64_t runs = 0;
  /// Lines for each span.
  int64_t pace = 0;
  int64_t done = 0;
};

/// `c` = or += `a` [rows, depth] times `b` [depth, columns], for one tile of sums in registers.
struct TileCall {
  int64_t depth;
  /// The start of each row, the step along it, and what the first and second of every two spans
  /// add.
  std::array<const std::byte*, tile_rows> a;
  int64_t a_step;
  std::array<int64_t, 2> a_jumps;
  /// The first row of each vector of columns.
  std::array<const std::byte*, most_tile_vectors> b;
  int64_t b_stride;
  /// From an element of `b` to one that will be needed soon, if `b` is not in cache.
  int64_t b_ahead;
  /// A vector is at its row plus its column.
  std::array<std::byte*, tile_rows> c;
  const int64_t* c_columns;
  /// If not 0, the last vector has only this many bytes.
  int64_t last_bytes;
  bool adds;
  /// Or null. It has an element for each column.
  const std::byte* bias;
  /// Null if all operands are in cache.
  std::array<Upcoming, 2>* upcoming;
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
  /// Of two runs that both have this dtype. Null unless it is a narrow float.
  float (*inner_product)(const std::byte* a, const std::byte* b, int64_t count);

  int strip() const { return lanes * tile_vectors; }
};
const MatmulKernels& matmul_kernels(DType b);

/// Null unless the processor multiplies bfloat16 faster than float32. It has only `tiles`, whose
/// elements of `a` and `b` are pairs of bfloat16 that follow each other in depth.
const MatmulKernels* pair_kernels();

}  // namespace tilewise::cpu
