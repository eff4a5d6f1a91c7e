#pragma once

// What an op checks before it writes to a tensor that exists.

#include <tilewise/primitives.hpp>

#include <string_view>

namespace tilewise {

using primitives::Operand;

/// The write itself comes after `will_write` on the storage.
void require_writable(std::string_view op, const Tensor& tensor);

/// Whether the ranges of memory that the two span meet.
bool may_overlap(const Tensor& a, const Tensor& b);

/// `src` repeated to the sizes that it is written to. As in NumPy, it may have more leading 1s.
View broadcast_source(std::string_view op, const Tensor& src, const Ints& sizes);

/// Whether each index has the same bytes in both.
inline bool is_same_elements(const Operand& a, const Operand& b) {
  return a.device() == b.device() && a.base() == b.base() && a.dtype == b.dtype &&
         a.view.axes == b.view.axes;
}

/// `input`, or a copy of it if a write to `output` could change it. Broadcast dims stay broadcast.
Tensor apart_from(const Tensor& output, const Tensor& input);

}  // namespace tilewise
