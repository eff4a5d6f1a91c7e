#include "layout/pieces.hpp"

#include "core/arithmetic.hpp"
#include "layout/algebra.hpp"

#include <numeric>

namespace tilewise {

void for_each_flat_piece(const View& view, int64_t begin, int64_t end,
                         const std::function<void(const View&, int64_t)>& visit) {
  if (view.rank() == 0 && begin < end) visit(view, begin++);
  while (begin < end) {
    // The largest box that starts here: whole inner dims, and a range of the next one.
    int dim = view.rank() - 1;
    int64_t inner = 1;
    for (; dim > 0; --dim) {
      const int64_t grown = inner * view.axes[dim].extent;
      if (begin % grown != 0 || grown > end - begin) break;
      inner = grown;
    }
    View piece = view;
    int64_t index = begin / inner;
    for (int outer = dim; outer >= 0; --outer) {
      const int64_t extent = view.axes[outer].extent;
      const int64_t start = index % extent;
      piece.slice(outer, start, outer < dim ? 1 : std::min(extent - start, (end - begin) / inner));
      index /= extent;
    }
    visit(piece, begin);
    begin += piece.volume();
  }
}

void for_each_split_piece(const View& view, int dim, int64_t inner,
                          const std::function<void(const View&, int64_t, int64_t)>& visit) {
  const Axis axis = view.axes[dim];
  const int64_t outer = axis.extent / inner;
  Ints extents = view.extents();
  extents[dim] = inner;
  extents.insert_at(dim, outer);
  if (const std::optional<View> whole = reshape_view(view, extents, true)) {
    visit(*whole, 0, 1);
    return;
  }
  // Outer indices this far apart are a whole number of periods apart.
  const int64_t step = axis.period() / std::gcd(axis.period(), axis.step * inner);
  const int64_t stride = axis.offset(step * inner) - axis.offset(0);
  for (int64_t first = 0; first < std::min(step, outer); ++first) {
    View piece = view;
    piece.slice(dim, first * inner, inner);
    piece.axes.insert_at(dim, Axis::plain(ceil_div(outer - first, step), stride));
    visit(piece, first, step);
  }
}

}  // namespace tilewise
