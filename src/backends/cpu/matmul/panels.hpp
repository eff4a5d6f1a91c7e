#pragma once

// Blocks of matrices in the form that the tile kernels take, and their products.

#include <tilewise/primitives.hpp>

#include "backends/cpu/copy/copy_plan.hpp"
#include "backends/cpu/matmul/kernels.hpp"
#include "core/arithmetic.hpp"

namespace tilewise::cpu {

/// One matrix of an operand: its last two axes at one index of the others.
struct Matrix {
  Matrix(const primitives::Operand& operand, int64_t batch);
  Matrix(std::byte* data, DType dtype, const Axis& rows, const Axis& columns)
      : data(data), dtype(dtype), size(itemsize(dtype)), rows(rows), columns(columns) {}

  Matrix block(int64_t row, int64_t row_count, int64_t column, int64_t column_count) const;
  Matrix transposed() const;
  /// Its memory, to be fetched over `spans`. Nothing if it is scattered.
  Upcoming upcoming(int64_t spans) const;
  /// As an operand, given the storage that it lies in.
  primitives::Operand in(const Storage& storage) const {
    return {storage, dtype, {.base = (data - storage.data()) / size, .axes = {rows, columns}}};
  }
  std::byte* at(int64_t row, int64_t column) const {
    return data + (rows.offset(row) + columns.offset(column)) * size;
  }

  std::byte* data;
  DType dtype;
  int64_t size;
  Axis rows;
  Axis columns;
};

/// Row-major elements in the type of the sums.
struct Rows {
  std::byte* data;
  int64_t stride;

  Rows from(int64_t row, int64_t bytes = 0) const { return {data + row * stride + bytes, stride}; }
};

/// Strips of columns, each `MatmulKernels::strip()` wide.
struct Strips {
  const std::byte* data;
  int64_t row_stride;
  int64_t strip_stride;
};

/// Copies blocks on this thread. Most are shaped like a recent one, whose plan it keeps at hand.
class BlockCopier {
 public:
  void copy(std::byte* dst, DType to, const View& dst_view, const std::byte* src, DType from,
            const View& src_view);

  void to_rows(Rows dst, DType dtype, const Matrix& src);
  void from_rows(const Matrix& dst, Rows src, DType dtype);

  /// The storage of sources that are block floats, whose addresses count its elements.
  const Storage* packed = nullptr;

 private:
  struct Recent {
    View dst;
    View src;
    DType to;
    DType from;
    std::shared_ptr<const CopyPlan> plan;
  };
  std::array<Recent, 12> recent_{};
  std::size_t next_ = 0;
};

/// Packs and multiplies blocks on one thread.
class Multiplier {
 public:
  /// `in_pairs` is for `pair_kernels`.
  explicit Multiplier(DType b, bool in_pairs = false);

  static DType sum_type(DType b) { return b == uint64 ? int64 : compute_type(b); }
  DType dtype() const { return dtype_; }
  int64_t size() const { return itemsize(dtype_); }
  /// Of the copies of `a` and `b`.
  DType packed_dtype() const { return in_pairs_ ? bfloat16 : dtype_; }
  /// The steps that kernels take through `depth`.
  int64_t steps(int64_t depth) const { return in_pairs_ ? ceil_div(depth, 2) : depth; }
  const MatmulKernels& kernels() const { return kernels_; }
  BlockCopier& copier() { return copier_; }
  /// `columns`, rounded up to whole strips.
  int64_t padded(int64_t columns) const { return round_up(columns, kernels_.strip()); }

  /// `a` where it is if kernels can read it there, else as a copy in `buffer`.
  Rows rows_of(const Matrix& a, std::byte* buffer);
  /// The same in any form that kernels can read. Its columns are `steps`.
  Matrix panel_of(const Matrix& a, std::byte* buffer);
  /// The same for `b`. The buffer has room for whole strips.
  Strips strips_of(const Matrix& b, std::byte* buffer);

  /// Whether kernels can read or write these matrices where they are.
  bool reads_in_place(const Matrix& a) const;
  bool writes_in_place(const Matrix& c) const;
  Matrix matrix_of(Rows rows, int64_t height, int64_t width) const {
    return {rows.data, dtype_, Axis::plain(height, rows.stride / size()), Axis::plain(width, 1)};
  }

  /// `c` = or += `a` times `b`, with the `adds`, `bias` and `upcoming` of `call`.
  void multiply(const Matrix& c, const Matrix& a, const Strips& b, TileCall call) const;
  /// `c` = or += `a` times `b`. The rows of `c` have room for whole vectors.
  void multiply(Rows c, Rows a, const Strips& b, int64_t rows, int64_t depth, int64_t columns,
                bool adds) const;

 private:
  const MatmulKernels& kernels_;
  DType dtype_;
  bool in_pairs_;
  BlockCopier copier_;
};

}  // namespace tilewise::cpu
