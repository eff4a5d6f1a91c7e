#include "backends/cpu/matmul/panels.hpp"

#include "backends/cpu/overrides.hpp"
#include "backends/cpu/plan_cache.hpp"
#include "layout/algebra.hpp"

#include <bit>
#include <cstring>

namespace tilewise::cpu {
namespace {

View view_of(const Matrix& matrix) { return {.axes = {matrix.rows, matrix.columns}}; }

View view_of(Rows rows, const Matrix& like, DType dtype) {
  return {.axes = {Axis::plain(like.rows.extent, rows.stride / itemsize(dtype)),
                   Axis::plain(like.columns.extent, 1)}};
}

bool is_row_major(const Matrix& matrix) {
  return matrix.rows.is_plain() && matrix.columns.is_plain() &&
         (matrix.columns.stride() == 1 || matrix.columns.extent == 1);
}

}  // namespace

Matrix::Matrix(const primitives::Operand& operand, int64_t batch)
    : data(operand.base()),
      dtype(operand.dtype),
      size(itemsize(dtype)),
      rows(operand.view.axes[operand.view.rank() - 2]),
      columns(operand.view.axes.back()) {
  for (int dim = operand.view.rank() - 3; dim >= 0; --dim) {
    const Axis& axis = operand.view.axes[dim];
    data += axis.offset(batch % axis.extent) * size;
    batch /= axis.extent;
  }
}

Matrix Matrix::block(int64_t row, int64_t row_count, int64_t column, int64_t column_count) const {
  Matrix part = *this;
  const auto narrow = [&](Axis& axis, int64_t start, int64_t count) {
    if (count == axis.extent) return;
    axis.origin += axis.step * start;
    axis.extent = count;
    part.data += normalize(axis) * size;
  };
  narrow(part.rows, row, row_count);
  narrow(part.columns, column, column_count);
  return part;
}

Matrix Matrix::transposed() const {
  Matrix turned = *this;
  std::swap(turned.rows, turned.columns);
  return turned;
}

Upcoming Matrix::upcoming(int64_t spans) const {
  if (is_block_float(dtype)) return {};
  if (rows.stride() < columns.stride()) return transposed().upcoming(spans);
  const int64_t run_bytes =
      at(std::min(rows.period(), rows.extent) - 1, columns.extent - 1) - at(0, 0) + size;
  const int64_t runs = ceil_div(rows.extent, rows.period());
  if (run_bytes <= 0 || runs * run_bytes > 3 * rows.extent * columns.extent * size) return {};
  return {at(0, 0), run_bytes, rows.stride() * size, runs,
          std::min<int64_t>(8, ceil_div(runs * ceil_div(run_bytes, cache_line), spans))};
}

void BlockCopier::copy(std::byte* dst, DType to, const View& dst_view, const std::byte* src,
                       DType from, const View& src_view) {
  if (is_block_float(from)) {
    const Storage target(dst, (reach(dst_view).highest + 1) * itemsize(to), Access::exclusive,
                         nullptr);
    unpack({target, to, dst_view}, {*packed, from, {src - packed->data(), src_view.axes}});
    return;
  }
  Recent* recent = std::ranges::find_if(recent_, [&](const Recent& it) {
    return it.plan && it.to == to && it.from == from && it.dst == dst_view && it.src == src_view;
  });
  if (recent == recent_.end()) {
    recent = &recent_[next_++ % recent_.size()];
    *recent = {dst_view, src_view, to, from,
               CopyPlan::cached(dst_view, to, src_view, from, Stores::cached)};
  }
  recent->plan->run(dst, src, 0, recent->plan->chunks());
}

void BlockCopier::to_rows(Rows dst, DType dtype, const Matrix& src) {
  copy(dst.data, dtype, view_of(dst, src, dtype), src.data, src.dtype, view_of(src));
}

void BlockCopier::from_rows(const Matrix& dst, Rows src, DType dtype) {
  copy(dst.data, dst.dtype, view_of(dst), src.data, dtype, view_of(src, dst, dtype));
}

Multiplier::Multiplier(DType b, bool in_pairs)
    : kernels_(in_pairs ? *pair_kernels() : matmul_kernels(b)),
      dtype_(sum_type(b)),
      in_pairs_(in_pairs) {}

Rows Multiplier::rows_of(const Matrix& a, std::byte* buffer) {
  if (a.dtype == dtype_ && is_row_major(a)) return {a.data, a.rows.stride() * size()};
  const Rows packed{buffer, a.columns.extent * size()};
  copier_.to_rows(packed, dtype_, a);
  return packed;
}

Matrix Multiplier::panel_of(const Matrix& a, std::byte* buffer) {
  if (reads_in_place(a)) return a;
  const int64_t depth = a.columns.extent;
  if (!in_pairs_) return matrix_of(rows_of(a, buffer), a.rows.extent, depth);
  const Rows pairs{buffer, steps(depth) * size()};
  for (int64_t row = 0; depth % 2 != 0 && row < a.rows.extent; ++row)
    std::memset(pairs.from(row + 1, -size()).data, 0, size());
  copier_.to_rows(pairs, bfloat16, a);
  return matrix_of(pairs, a.rows.extent, steps(depth));
}

Strips Multiplier::strips_of(const Matrix& b, std::byte* buffer) {
  const int64_t depth = b.rows.extent;
  const int64_t strip = std::clamp<int64_t>(round_up(b.columns.extent, kernels_.lanes),
                                            kernels_.lanes, kernels_.strip());
  const int64_t row_bytes = strip * size();
  // A narrow matrix is as good as packed.
  if (b.dtype == dtype_ && is_row_major(b) && b.columns.extent % kernels_.lanes == 0 &&
      std::abs(b.rows.stride()) <= 2 * kernels_.strip()) {
    return {b.data, b.rows.stride() * size(), row_bytes};
  }
  const int64_t strip_bytes = steps(depth) * row_bytes;
  const Axis down = in_pairs_ ? Axis{.extent = depth, .strides = {1, 0, 2 * strip}, .bits = {1, 0}}
                              : Axis::plain(depth, strip);
  const auto pack = [&](int64_t first, int64_t count, int64_t columns) {
    const Matrix part = b.block(0, depth, first * strip, columns);
    View to{.axes = {Axis::plain(count, strip_bytes / itemsize(packed_dtype())), down,
                     Axis::plain(columns, in_pairs_ ? 2 : 1)}};
    normalize(to.axes[1]);
    const View from{.axes = {Axis::plain(count, b.columns.offset(strip) - b.columns.offset(0)),
                             part.rows, part.columns}};
    copier_.copy(buffer + first * strip_bytes, packed_dtype(), to, part.data, b.dtype, from);
  };
  const int64_t whole = b.columns.extent / strip;
  const int64_t left = b.columns.extent % strip;
  // The last pair of an odd depth ends in 0.
  for (int64_t i = 1; in_pairs_ && depth % 2 != 0 && i <= ceil_div(b.columns.extent, strip); ++i)
    std::memset(buffer + i * strip_bytes - row_bytes, 0, row_bytes);
  // One copy makes all whole strips if they are alike, and so follows the source's order.
  const int64_t alike = strip % b.columns.period() == 0 ? whole : 1;
  for (int64_t first = 0; first < whole; first += alike) pack(first, alike, strip);
  if (left > 0) {
    // The spare columns are computed and thrown away. Stale subnormal numbers would slow that down.
    if (left % kernels_.lanes != 0) std::memset(buffer + whole * strip_bytes, 0, strip_bytes);
    pack(whole, 1, left);
  }
  return {buffer, row_bytes, strip_bytes};
}

bool Multiplier::reads_in_place(const Matrix& a) const {
  if (a.dtype != dtype_) return false;
  if (dtype_ == int64) return is_row_major(a);
  // Along a plain axis with a long stride, each step would be a line and a page of its own.
  const Axis& depth = a.columns;
  if (depth.is_plain()) return std::abs(depth.stride()) <= Layout::face_size;
  return depth.bits[0] >= 4 && depth.origin % span_depth == 0 && depth.step == 1;
}

bool Multiplier::writes_in_place(const Matrix& c) const {
  return c.dtype == dtype_ && dtype_ != int64 && runs_in_faces(c.columns);
}

void Multiplier::multiply(const Matrix& c, const Matrix& a, const Strips& b, TileCall call) const {
  const int lanes = kernels_.lanes;
  const int64_t columns = c.columns.extent;
  SmallVector<int64_t, 64> places;
  for (int64_t column = 0; column < columns; column += lanes)
    places.push_back(c.columns.offset(column) * c.size);
  call.depth = a.columns.extent;
  call.a_step = lowest_stride(a.columns) * a.size;
  for (int span = 0; span < 2 && !a.columns.is_plain(); ++span) {
    call.a_jumps[span] =
        a.at(0, (span + 1) * span_depth) - a.at(0, span * span_depth) - span_depth * call.a_step;
  }
  call.b_stride = b.row_stride;
  const std::byte* const bias = call.bias;
  const std::byte* const first = a.data + a.columns.offset(0) * a.size;
  const int64_t last_bytes = (columns & (lanes - 1)) * c.size;
  const int64_t vectors = std::ssize(places);
  const int64_t step = kernels_.tile_vectors;
  for (int64_t row = 0; row < c.rows.extent; row += tile_rows) {
    const int64_t rows = std::min<int64_t>(tile_rows, c.rows.extent - row);
    const auto locate = [&](auto& starts, auto* base, const Axis& axis) {
      const int64_t size = c.size;
      if (axis.is_plain()) {
        for (int r = 0; r < rows; ++r) starts[r] = base + (row + r) * axis.stride() * size;
      } else {
        for (int r = 0; r < rows; ++r) starts[r] = base + axis.offset(row + r) * size;
      }
    };
    locate(call.a, first, a.rows);
    locate(call.c, c.data, c.rows);
    call.b[0] = b.data;
    for (int64_t vector = 0; vector < vectors; vector += step, call.b[0] += b.strip_stride) {
      call.c_columns = &places[vector];
      call.last_bytes = vector + step >= vectors ? last_bytes : 0;
      if (bias != nullptr) call.bias = bias + vector * lanes * c.size;
      kernels_.tiles[rows - 1][std::min(step, vectors - vector) - 1](call);
    }
  }
}

void Multiplier::multiply(Rows c, Rows a, const Strips& b, int64_t rows, int64_t depth,
                          int64_t columns, bool adds) const {
  const int64_t strip = kernels_.strip();
  const int64_t vector_bytes = kernels_.lanes * size();
  std::array<int64_t, most_tile_vectors> places{};
  TileCall call{.depth = depth,
                .a_step = size(),
                .b_stride = b.row_stride,
                .c_columns = places.data(),
                .adds = adds};
  for (int64_t row = 0; row < rows; row += tile_rows) {
    const auto& by_vectors = kernels_.tiles[std::min<int64_t>(tile_rows, rows - row) - 1];
    for (int r = 0; r < tile_rows; ++r) {
      call.a[r] = a.from(row + r).data;
      call.c[r] = c.from(row + r).data;
    }
    call.b[0] = b.data;
    int64_t place = 0;
    for (int64_t left = columns; left > 0; left -= strip, call.b[0] += b.strip_stride) {
      for (int v = 0; v < most_tile_vectors; ++v) places[v] = place + v * vector_bytes;
      place += kernels_.tile_vectors * vector_bytes;
      by_vectors[(std::min(left, strip) - 1) >> std::countr_zero<unsigned>(kernels_.lanes)](call);
    }
  }
}

}  // namespace tilewise::cpu
