#pragma once

#include <tilewise/primitives.hpp>

namespace tilewise::cuda {

/// A batch of matrices as cuBLASLt takes it. Distances are in elements.
struct Matrices {
  /// None if the leading dims do not merge, or neither rows nor columns are contiguous.
  static std::optional<Matrices> of(const primitives::Operand& operand);

  /// Whether the whole batch is also one tall matrix.
  bool is_stacked() const { return !is_transposed && spacing == rows * pitch; }

  std::byte* data;
  DType dtype;
  int64_t count;
  int64_t rows;
  int64_t columns;
  /// Whether columns are contiguous, instead of rows.
  bool is_transposed;
  /// From one of those to the next.
  int64_t pitch;
  /// From one matrix to the next.
  int64_t spacing;
};

/// Sets `dst` to `a` times `b`, or `adds` that to it. `a` and `b` have one float dtype. `dst` has
/// that or its compute type, and is not transposed.
void multiply_floats(Device device, Matrices dst, Matrices a, Matrices b, bool adds);

}  // namespace tilewise::cuda
