#pragma once

// Access to a tensor in row-major order, whatever its layout, through a buffer of bounded size.

#include "ops/support.hpp"

namespace tilewise {

/// Calls `fill(buffer, first)` for one slab of `dst` after another, and copies the buffer there.
/// The buffer is a dense axis of `dtype`, for the elements from `first` on in row-major order.
/// Slabs are a multiple of `row` elements long if they can be.
void write_in_slabs(const Tensor& dst, DType dtype, int64_t row,
                    const std::function<void(const Operand&, int64_t)>& fill);

/// Copies the elements of `src` from `first` on, in row-major order, to fill a dense axis.
void read_slab(const Operand& buffer, const Tensor& src, int64_t first);

}  // namespace tilewise
