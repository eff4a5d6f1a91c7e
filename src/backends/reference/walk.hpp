#pragma once

#include <tilewise/primitives.hpp>

#include "core/parallel.hpp"

#include <numeric>

namespace tilewise::reference {

/// Calls `visit(index)` for every index of `extents`, in row-major order.
template <class Visitor>
void for_each_index(const Ints& extents, const Visitor& visit) {
  if (std::ranges::count(extents, 0) > 0) return;
  // Each element takes about as long as a copy of 1 KiB.
  const double elements = std::accumulate(extents.begin(), extents.end(), 1.0, std::multiplies());
  const LongCall long_call(static_cast<int64_t>(std::min(elements, 1e9)) * 1024);
  Ints index(extents.size(), 0);
  while (true) {
    visit(index);
    std::size_t dim = extents.size();
    while (dim > 0 && ++index[dim - 1] == extents[dim - 1]) index[--dim] = 0;
    if (dim == 0) return;
  }
}

inline std::byte* address(const primitives::Operand& operand, const Ints& index) {
  int64_t offset = 0;
  for (std::size_t dim = 0; dim < index.size(); ++dim) {
    offset += operand.view.axes[dim].offset(index[dim]);
  }
  return operand.base() + offset * itemsize(operand.dtype);
}

}  // namespace tilewise::reference
