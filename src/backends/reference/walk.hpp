#pragma once

#include <tilewise/primitives.hpp>

namespace tilewise::reference {

/// Calls `visit(index)` for every index of `extents`, in row-major order.
template <class Visitor>
void for_each_index(const Ints& extents, const Visitor& visit) {
  if (std::ranges::count(extents, 0) > 0) return;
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
