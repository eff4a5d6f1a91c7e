#include <tilewise/view.hpp>

#include "layout/algebra.hpp"

namespace tilewise {

Ints View::extents() const {
  Ints extents;
  for (const Axis& axis : axes) extents.push_back(axis.extent);
  return extents;
}

int64_t View::volume() const {
  int64_t volume = 1;
  for (const Axis& axis : axes) volume *= axis.extent;
  return volume;
}

void View::slice(int dim, int64_t start, int64_t count, int64_t step) {
  Axis& axis = axes[dim];
  axis.extent = count;
  axis.origin += axis.step * start;
  axis.step *= count > 1 ? step : 1;
  base += normalize(axis);
}

void View::select(int dim, int64_t index) {
  base += axes[dim].offset(index);
  axes.erase_at(dim);
}

}  // namespace tilewise
