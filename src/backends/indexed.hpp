#pragma once

#include <tilewise/primitives.hpp>

#include "backends/scalar_ops.hpp"

namespace tilewise {

/// The offset on `axis` that an index, which may be negative, stands for.
[[gnu::always_inline]] TILEWISE_PORTABLE inline int64_t indexed_offset(const Axis& axis,
                                                                       int64_t index) {
  return axis.offset(index < 0 ? index + axis.extent : index);
}

/// `*to += *from` for elements of type `T`.
template <class T>
[[gnu::always_inline]] TILEWISE_PORTABLE inline void accumulate(std::byte* to,
                                                                const std::byte* from) {
  using Wide = std::tuple_element_t<static_cast<int>(compute_type(dtype_of<T>())), ElementTypes>;
  store(to, cast<T>(scalar::arithmetic<Opcode::add>(cast<Wide>(load<T>(to)),
                                                    cast<Wide>(load<T>(from)))));
}

}  // namespace tilewise
