#pragma once

// The ops that have no default. Every other op is made of these, and a backend that implements
// them runs everything. They check nothing; call the ops in ops/ instead.

#include <tilewise/tensor.hpp>

namespace tilewise::primitives {

/// Elements of a storage. Unlike a tensor, it owns nothing and may have any rank.
struct Operand {
  Operand(const Storage& storage, DType dtype, const View& view)
      : storage(&storage), dtype(dtype), view(view) {}
  Operand(const Tensor& tensor, const View& view)
      : Operand(*tensor.storage(), tensor.dtype(), view) {}
  Operand(const Tensor& tensor) : Operand(tensor, tensor.view()) {}

  /// The address that the axes' offsets are added to.
  std::byte* base() const { return storage->data() + view.base * itemsize(dtype); }

  const Storage* storage;
  DType dtype;
  View view;
};

struct Transfer {
  Operand dst;
  Operand src;
};

/// Copies each source to its destination, which has the same extents, casting where the dtypes
/// differ. No element is written twice, or both read and written.
void copy(std::span<const Transfer> transfers);

/// An endless series of numbers, each a function of its index alone.
struct Series {
  enum class Kind : std::uint8_t { linear, uniform, normal };

  Kind kind = Kind::linear;
  Scalar start = 0;          ///< linear: the number at index 0
  Scalar step = 0;           ///< linear
  std::uint64_t seed = 0;    ///< uniform and normal
  std::uint64_t stream = 0;  ///< uniform and normal: differs between calls with one seed
  int precision = 0;         ///< uniform: numbers are multiples of 2^-precision
};

/// Writes the series from index `first` on to `dst`, which is one dense axis of float32, float64
/// or, for a linear series, int64.
void generate(const Operand& dst, const Series& series, int64_t first);

}  // namespace tilewise::primitives
