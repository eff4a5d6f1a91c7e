// The gather and scatter primitives. The innermost dims that the index does not vary along are
// moved as a block. The others are walked.

#include <tilewise/runtime.hpp>

#include "backends/cpu/indexing/mover.hpp"
#include "backends/cpu/overrides.hpp"
#include "backends/cpu/rows/row_plan.hpp"
#include "backends/indexed.hpp"
#include "core/parallel.hpp"

namespace tilewise::cpu {
namespace {

/// Runs `job(views)` on parts of the views, cut along the largest dim for which `separable(dim)`.
template <class Separable, class Job>
void in_parts(const Views& views, int64_t cost, const Separable& separable, bool whole_rows,
              const Job& job) {
  int cut = -1;
  int ordered_dims = 0;
  for (int dim = 0; dim < views[0].rank(); ++dim) {
    ordered_dims += separable(dim) ? 0 : 1;
    const bool enough = cut >= 0 && views[0].axes[cut].extent >= 8 * get_num_threads();
    if (separable(dim) && !enough &&
        (cut < 0 || views[0].axes[dim].extent > views[0].axes[cut].extent))
      cut = dim;
  }
  parallel_for(cut < 0 ? 1 : views[0].axes[cut].extent, cost, [&](int64_t begin, int64_t end) {
    Views part = views;
    for (View& view : part) {
      if (cut >= 0) view.slice(cut, begin, end - begin);
    }
    ordered_dims <= 1 && !whole_rows ? by_squares(part, job) : job(part);
  });
}

template <class T>
void add_row(std::byte* to, const std::byte* from, const Segments& runs) {
  for (const auto [at, lanes] : runs.all) {
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (int64_t k = 0; k < lanes; ++k)
      accumulate<T>(to + at[1] + k * sizeof(T), from + at[0] + k * sizeof(T));
  }
}

/// With `by_rows`, the last dim goes to one row of the destination, and is added a run at a time.
void add_in_order(const Indexed& dst, const Operand& src, Views views, bool by_rows) {
  JointViews row(2);
  for (std::size_t v = 0; by_rows && v < views.size(); ++v) {
    if (v < row.size()) row[v].axes.push_back(views[v].axes.back());
    views[v].axes.pop_back();
  }
  const int size = itemsize(src.dtype);
  const Segments runs(row, std::array{size, size}, 1 << 30);
  const Walk walk(src, dst, views);
  if (by_rows) {
    const auto add = visit_dtype(src.dtype, []<class T>() { return &add_row<T>; });
    return walk.run([&](const std::byte* walked, std::byte* chosen) { add(chosen, walked, runs); });
  }
  visit_dtype(src.dtype, [&]<class T>() {
    walk.run([](const std::byte* walked, std::byte* chosen) { accumulate<T>(chosen, walked); });
  });
}

}  // namespace

bool gather(const Operand& dst, const Indexed& src) {
  if (dst.view.volume() == 0) return true;
  Views views{dst.view, src.operand.view, src.index.view};
  const Mover mover(views, dst.dtype, true, true);
  in_parts(
      views, mover.cost(views[0].volume()), [](int) { return true; }, false,
      [&](const Views& part) { mover.move<true>(Walk(dst, src, part)); });
  return true;
}

bool scatter(const Indexed& dst, const Operand& src, bool accumulates) {
  if (src.view.volume() == 0) return true;
  Views views{src.view, dst.operand.view, dst.index.view};
  const Mover mover(views, src.dtype, false, !accumulates);
  // Two writes can meet only if they differ in no dim along which the destination moves.
  const auto separable = [&](int dim) { return varies(views[1].axes[dim]); };
  const bool adds_rows = accumulates && views[0].rank() > 0 && separable(views[0].rank() - 1) &&
                         !varies(views[2].axes.back()) && views[0].axes.back().extent >= 8;
  const int64_t cost = mover.cost(views[0].volume()) / (adds_rows ? 8 : 1);
  in_parts(views, cost, separable, adds_rows, [&](const Views& part) {
    if (accumulates) return add_in_order(dst, src, part, adds_rows);
    mover.move<false>(Walk(src, dst, part));
  });
  return true;
}

}  // namespace tilewise::cpu
