#pragma once

// Block floats are a codec: an op computes on their exact values, and its result is quantized once.

#include "ops/support.hpp"

namespace tilewise {

inline bool is_packed(const Tensor& tensor) { return is_block_float(tensor.dtype()); }

/// Dense block floats, whose bytes are not initialised.
Tensor new_packed(std::string_view op, const Ints& sizes, DType dtype, Layout layout, Device device,
                  const Padding& padding = {});

/// Sets all bytes of whole matrices to zero.
void clear_packed(const Tensor& packed);

/// Quantizes `src`, which has the same extents and is apart, into any view of block floats.
/// Elements that share a block with the view keep their values as far as its new exponent allows.
void write_packed(const Tensor& dst, const Operand& src);

/// Copies the bytes, if both are whole matrices of one kind. Returns whether they are.
bool copy_packed(const Tensor& dst, const Tensor& src);

/// Whether the view has whole matrices of its storage, each with all its blocks in order.
bool has_whole_matrices(const Tensor& packed);

/// Gives the padding of whole matrices its pad value, as nearly as their exponents allow.
void write_packed_padding(const Tensor& packed);

/// The same values, in a plain dtype.
inline Tensor unpacked(const Tensor& tensor, DType dtype) {
  return is_packed(tensor) ? tensor.to(dtype) : tensor;
}
/// bfloat16 holds the values exactly, but would round a gradient on its way back.
inline Tensor unpacked(const Tensor& tensor) {
  return unpacked(tensor, tensor.requires_grad() ? float32 : bfloat16);
}

/// A float `result` as `dtype`, or as bfloat16 if that is a block float and it is not in tiles.
Tensor repacked(const Tensor& result, DType dtype);

/// `op(values)` for the values of `packed`, as its dtype unless `dtype` is given.
template <class Job>
Tensor via_floats(const Tensor& packed, const Job& op, std::optional<DType> dtype = std::nullopt) {
  const Tensor result = op(packed.to(float32));
  return dtype ? result : repacked(result, packed.dtype());
}

}  // namespace tilewise
