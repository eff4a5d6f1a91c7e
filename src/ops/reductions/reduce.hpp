#pragma once

#include "ops/elementwise.hpp"

namespace tilewise {

using primitives::Reduction;

/// The dims that one call reduces, and outputs to match.
class Reducing {
 public:
  /// No dims, or an empty list, means all of them.
  Reducing(std::string_view op, const Tensor& input, const Dims& dims, bool keepdim = true);

  /// The elements that go into each result.
  int64_t count() const { return count_; }
  /// For reductions that have no result for no elements.
  const Reducing& nonempty() const;

  Tensor output(DType dtype, Layout layout) const;
  Tensor output(DType dtype) const { return output(dtype, input_.layout()); }
  /// For a step on the way: row-major, because a thin result would be mostly padding.
  Tensor temporary(DType dtype) const { return output(dtype, Layout::row_major()); }

  void run(Reduction reduction, const Tensor* first, const Tensor* second = nullptr) const;
  /// The first result, as a new tensor.
  Tensor result(const Reduction& reduction, DType dtype) const;

 private:
  std::string_view op_;
  Tensor input_;
  DimSet dims_;
  Ints output_sizes_;
  int64_t count_ = 1;
};

/// The dims from `first` to the last.
Ints dims_from(int first, int rank);

}  // namespace tilewise
