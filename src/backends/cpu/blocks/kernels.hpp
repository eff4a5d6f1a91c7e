#pragma once

#include "backends/cpu/rows/row_plan.hpp"
#include "layout/block_float.hpp"

namespace tilewise::cpu {

/// Products of a few rows of float32 with 16x16 faces of block floats.
struct FaceProduct {
  BlockCodec codec;
  /// An element of `b` is at `base` plus its offsets on these, which start at a face's corner.
  int64_t base;
  Axis down;
  Axis across;
  /// Rows of `a` and `c` have room for whole faces, and those of `a` end in zeros. Strides count
  /// floats.
  int64_t rows;
  const float* a;
  int64_t a_stride;
  float* c;
  int64_t c_stride;
};
inline constexpr int most_face_rows = 8;

/// The values of tiles that are `step` bytes apart. `places` has the offset of each block in one.
struct TileRun {
  const std::byte* values;
  int64_t tiles;
  int64_t step;
  const int64_t* places;
};

struct BlockKernels {
  /// Decodes runs to float32 or bfloat16. A run has an offset from `base`, and one in bytes in
  /// `out`.
  void (*decode)(const BlockCodec& codec, int64_t base, std::span<const Segment> runs,
                 std::byte* out, DType dtype);
  /// Encodes whole tiles from `offset` on, from float32 or bfloat16.
  void (*encode)(const BlockCodec& codec, int64_t offset, const TileRun& run, DType dtype);
  void (*multiply)(const FaceProduct& product);
};

BlockKernels block_kernels();

}  // namespace tilewise::cpu
