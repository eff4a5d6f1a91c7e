// Reductions and the running sum.

#include "backends/torch/call.hpp"
#include "backends/torch/overrides.hpp"
#include "backends/torch/staged.hpp"
#include "core/parallel.hpp"
#include "layout/algebra.hpp"

namespace tilewise::aten {
namespace {

using primitives::Reduction;
using enum Reduction::Kind;

constexpr int64_t last_dim = -1;
constexpr bool keepdim = false;

bool is_reduced(const Reduction& reduction, int dim) { return (reduction.dims >> dim & 1) != 0; }

/// `operand` without the reduced dims.
Operand kept_part(Operand operand, const Reduction& reduction) {
  for (int dim = operand.view.rank() - 1; dim >= 0; --dim) {
    if (is_reduced(reduction, dim)) operand.view.axes.erase_at(dim);
  }
  return operand;
}

/// The kept dims, then the reduced ones as one, if they merge. Over several, ATen would add the
/// partial sums one after another, and has no argmax.
std::optional<Operand> as_rows(const Operand& src, const Reduction& reduction) {
  View cells;
  for (int dim = 0; dim < src.view.rank(); ++dim) {
    if (is_reduced(reduction, dim)) cells.axes.push_back(src.view.axes[dim]);
  }
  if (reduction.kind != argmax && reduction.kind != argmin)
    std::ranges::sort(cells.axes, std::greater(), &Axis::stride);
  const std::optional<View> merged = reshape_view(cells, {cells.volume()}, false);
  if (!merged) return std::nullopt;
  Operand rows = kept_part(src, reduction);
  rows.view.axes.push_back(merged->axes[0]);
  return rows;
}

/// ATen's own choice would round the partial sums of a narrow float.
DType sum_type(DType src, DType dst) {
  if (!is_floating_point(src)) return int64;
  return dst == float64 ? float64 : compute_type(src);
}

void total(Operator op, const Operand& dst, const Operand& rows, DType dtype) {
  fill_as(dst, dtype, [&](const Operand& out) {
    call(op, rows, std::optional(Ints{last_dim}), keepdim, std::optional(dtype), out);
  });
}

void multiply(const Operand& dst, const Operand& rows) {
  const DType dtype = sum_type(rows.dtype, float64);
  fill_as(dst, dtype, [&](const Operand& out) {
    call({"aten::prod", "int_out"}, rows, last_dim, keepdim, std::optional(dtype), out);
  });
}

void extreme(Operator op, const Operand& dst, const Operand& rows) {
  fill_as(dst, rows.dtype,
          [&](const Operand& out) { call(op, rows, Ints{last_dim}, keepdim, out); });
}

void extreme_and_index(Operator op, const Operand& values, const Operand& indices,
                       const Operand& rows) {
  fill_as(values, rows.dtype, [&](const Operand& value) {
    fill_as(indices, int64,
            [&](const Operand& index) { call<2>(op, rows, last_dim, keepdim, value, index); });
  });
}

void variance(const Operand& dst, const Operand& rows, bool unbiased) {
  // ATen works in float64 on rows of float32, but centres a single row on its float32 mean.
  const bool direct = rows.dtype == float32 && dst.dtype == float32 && dst.view.volume() > 1;
  const DType dtype = direct ? float32 : float64;
  fill_as(dst, dtype, [&](const Operand& out) {
    call({"aten::var", "out"}, *Staged::viewable(rows, dtype), std::optional(Ints{last_dim}),
         unbiased, keepdim, out);
  });
}

/// Whether ATen has an operator for it, where a row has `count` elements.
bool has_operator(const Reduction& reduction, double count) {
  const double divisor = reduction.divisor;
  if (reduction.kind == sum) return divisor == 1 || divisor == count;
  if (reduction.kind == moments) return divisor > 0 && (divisor == count || divisor == count - 1);
  return reduction.kind != exp_sum;
}

void reduce_rows(const std::optional<Operand>& first, const std::optional<Operand>& second,
                 const Operand& rows, const Reduction& reduction) {
  constexpr Operator mean{"aten::mean", "out"};
  const Reduction::Kind kind = reduction.kind;
  if (kind == sum) {
    total(reduction.divisor == 1 ? Operator{"aten::sum", "IntList_out"} : mean, *first, rows,
          sum_type(rows.dtype, first->dtype));
  } else if (kind == product) {
    multiply(*first, rows);
  } else if (kind == max || kind == min) {
    extreme({kind == max ? "aten::amax" : "aten::amin", "out"}, *first, rows);
  } else if (kind == moments) {
    const auto count = static_cast<double>(rows.view.axes.back().extent);
    if (first) total(mean, *first, rows, float64);
    if (second) variance(*second, rows, reduction.divisor != count);
  } else {
    extreme_and_index(
        kind == argmax ? Operator{"aten::max", "dim_max"} : Operator{"aten::min", "dim_min"},
        *first, *second, rows);
  }
}

}  // namespace

bool reduce(const Operand* first, const Operand* second, const Operand& src,
            const Reduction& reduction) {
  const bool indexes = reduction.kind == argmax || reduction.kind == argmin;
  if ((first == nullptr && reduction.kind != moments) || (second == nullptr && indexes))
    return false;
  // A cast of a broadcast could be of any size.
  if (!can_view(src) || without_repeats(src.view) != src.view) return false;
  const Program& prologue = reduction.prologue;
  const DType dtype = prologue.code.empty() ? src.dtype : prologue.code.back().result;
  const std::optional<Operand> rows = as_rows(src, reduction);
  if (!rows || !abi().dtypes[static_cast<int>(dtype)] ||
      !has_operator(reduction, static_cast<double>(rows->view.axes.back().extent))) {
    return false;
  }

  const LongCall long_call(bytes_of(src));
  const Staged terms = prologue.code.empty() ? Staged(*rows) : Staged::empty(rows->view, dtype);
  if (!prologue.code.empty()) primitives::map(*terms, prologue, {&*rows, 1});
  const auto kept = [&](const Operand* output) {
    return output != nullptr ? std::optional(kept_part(*output, reduction)) : std::nullopt;
  };
  reduce_rows(kept(first), kept(second), *terms, reduction);
  return true;
}

bool scan(const Operand& dst, const Operand& src, int dim) {
  // ATen keeps the running sum in float64 or int64 for these alone.
  const bool is_wide = dst.dtype == float32 || dst.dtype == float64 || dst.dtype == int64;
  if (!is_wide || !can_view(dst) || !can_view(src) || dst.base() == src.base()) return false;
  const LongCall long_call(bytes_of(dst) + bytes_of(src));
  call({"aten::cumsum", "out"}, src, int64_t{dim}, std::optional(dst.dtype), dst);
  return true;
}

}  // namespace tilewise::aten
