#include "layout/parts.hpp"

#include "core/arithmetic.hpp"

#include <cstdlib>

namespace tilewise {

Parts::Parts(const View& view, std::uint64_t whole, int64_t elements) {
  int64_t volume = 1;
  for (int dim = 0; dim < view.rank(); ++dim) {
    const Axis& axis = view.axes[dim];
    const bool is_whole = (whole >> dim & 1) != 0;
    if (!is_whole) cuts_.push_back({dim, axis.period()});
    volume *= is_whole ? axis.extent : axis.period();
  }
  std::ranges::sort(cuts_, {},
                    [&](const Cut& cut) { return std::abs(view.axes[cut.dim].stride()); });
  for (Cut& cut : cuts_) {
    const int64_t periods = ceil_div(view.axes[cut.dim].extent, cut.step);
    const int64_t pieces = ceil_div(periods, std::max<int64_t>(1, elements / volume));
    cut.step *= ceil_div(periods, pieces);
    volume *= ceil_div(periods, pieces);
    count_ *= ceil_div(view.axes[cut.dim].extent, cut.step);
  }
}

Ints Parts::start(const Ints& extents, int64_t part) const {
  Ints first(extents.size(), 0);
  for (const auto [dim, step] : cuts_) {
    const int64_t pieces = ceil_div(extents[dim], step);
    first[dim] = part % pieces * step;
    part /= pieces;
  }
  return first;
}

View Parts::of(View view, int64_t part) const {
  const Ints first = start(view.extents(), part);
  for (const auto [dim, step] : cuts_) {
    const int64_t extent = view.axes[dim].extent;
    if (step < extent) view.slice(dim, first[dim], std::min(step, extent - first[dim]));
  }
  return view;
}

}  // namespace tilewise
