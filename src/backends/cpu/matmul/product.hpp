#pragma once

// The forms that a product can take, and the method that suits each.

#include "backends/cpu/blocks/kernels.hpp"
#include "backends/cpu/machine.hpp"
#include "backends/cpu/matmul/panels.hpp"
#include "backends/cpu/overrides.hpp"
#include "layout/algebra.hpp"

namespace tilewise::cpu {

enum class Method : std::uint8_t {
  packed,     ///< Blocks of `b` are packed, and used for many rows.
  streaming,  ///< Few rows, and the rows of `b` are contiguous: it is read where it is.
  dots,       ///< Few rows, and the columns of `b` are contiguous.
  faces,      ///< Few rows, and `b` is block floats that start at the corner of a face.
};

struct Product {
  Operand dst;
  Operand a;
  Operand b;
  /// If `dst` is one matrix, it may be the sum of the products of this many matrices.
  int64_t terms = 1;

  int64_t rows() const { return a.view.axes[a.view.rank() - 2].extent; }
  int64_t depth() const { return a.view.axes.back().extent; }
  int64_t columns() const { return b.view.axes.back().extent; }
  int64_t batches() const { return dst.view.volume() / rows() / columns(); }

  /// Makes a batch that shares `b` into more rows, as far as the views allow.
  void fold_batch() {
    for (int dim = b.view.rank() - 3; dim >= 0 && lowest_stride(b.view.axes[dim]) == 0; --dim) {
      const auto merged = [&](const View& view) {
        Ints sizes = view.extents();
        sizes[dim + 1] *= sizes[dim];
        sizes.erase_at(dim);
        return reshape_view(view, sizes, true);
      };
      const std::optional<View> new_dst = merged(dst.view);
      const std::optional<View> new_a = merged(a.view);
      if (!new_dst || !new_a) return;
      dst.view = *new_dst;
      a.view = *new_a;
      b.view.axes.erase_at(dim);
    }
  }

  /// The same product, as (b^T a^T)^T.
  void transpose() {
    std::swap(a, b);
    for (View* view : {&dst.view, &a.view, &b.view})
      std::swap(view->axes.back(), view->axes[view->rank() - 2]);
  }

  Multiplier multiplier(Method method) const {
    return Multiplier(b.dtype, method == Method::packed && a.dtype == bfloat16 &&
                                   b.dtype == bfloat16 && pair_kernels() != nullptr);
  }

  Method method() const {
    if (terms > 1) return Method::packed;
    const Axis& down = b.view.axes[b.view.rank() - 2];
    const Axis& across = b.view.axes.back();
    if (is_block_float(b.dtype)) {
      const auto starts_faces = [](const Axis& axis, int64_t stride) {
        return lowest_stride(axis) == stride &&
               (axis.is_plain() || (axis.bits[0] >= 4 && axis.origin % 16 == 0 && axis.step == 1));
      };
      const bool batch_fits = std::all_of(b.view.axes.begin(), &down, [](const Axis& axis) {
        return axis.is_plain() && axis.stride() % 256 == 0;
      });
      const bool fits = batch_fits && b.view.base % 256 == 0 &&
                        b.storage->packing->layout.tile_height() >= 16 &&
                        ((starts_faces(down, 1) && starts_faces(across, 16)) ||
                         (starts_faces(down, 16) && starts_faces(across, 1)));
      return fits && rows() <= most_face_rows ? Method::faces : Method::packed;
    }
    if (!is_narrow_float(b.dtype)) return Method::packed;
    if (rows() <= 16 && depth() >= 32 && lowest_stride(down) == 1) return Method::dots;
    const bool even =
        down.is_plain() || (down.bits[0] >= 4 && down.origin % 16 == 0 && down.step == 1);
    return rows() <= 24 && even && runs_in_faces(across) && depth() * columns() >= 8192
               ? Method::streaming
               : Method::packed;
  }
};

}  // namespace tilewise::cpu
