#pragma once

// The tensors that ops give.

#include <tilewise/tensor.hpp>

#include <string_view>

namespace tilewise {

/// Contiguous, and not initialised, but for padding other than 0.
Tensor new_contiguous(std::string_view op, const Ints& sizes, DType dtype, Layout layout,
                      Device device, const Padding& padding = {});

/// The same, except that tiles which would be mostly padding hold only their elements, in row-major
/// order. In whole tiles those would take a cache line each, in a few of the caches' sets.
Tensor new_tensor(std::string_view op, const Ints& sizes, DType dtype, Layout layout,
                  Device device);

/// Whether the elements lie as those of a `new_tensor` do.
bool lies_as_new(const Tensor& tensor);

/// `new_tensor` with the dtype, layout and device of `like`.
inline Tensor new_like(std::string_view op, const Tensor& like, const Ints& sizes) {
  return new_tensor(op, sizes, like.dtype(), like.layout(), like.device());
}

/// A new tensor of the shape and layout of `like`, with its dims in the same order in memory.
Tensor new_ordered_like(std::string_view op, const Tensor& like, DType dtype);

/// Writes a dense tensor's pad value into its memory.
void write_padding(const Tensor& dense);

}  // namespace tilewise
