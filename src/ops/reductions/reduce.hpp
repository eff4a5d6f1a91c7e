#pragma once

#include "ops/elementwise.hpp"

namespace tilewise {

using primitives::Reduction;

/// The dims that a call has reduced, for its rule.
struct Reduced {
  Ints dims;
  Ints sizes;

  /// A result, or its gradient, with the reduced dims as dims of size 1.
  Tensor kept(const Tensor& result) const;
  /// The same, repeated to the input's shape.
  Tensor spread(const Tensor& result) const;
  Tensor sum(const Tensor& terms, std::optional<DType> dtype = std::nullopt) const;
};

/// The dims that one call reduces, and outputs to match.
class Reducing {
 public:
  /// No dims, or an empty list, means all of them.
  Reducing(std::string_view op, const Tensor& input, const Dims& dims, bool keepdim = true);

  /// The elements that go into each result.
  int64_t count() const { return count_; }
  /// For reductions that have no result for no elements.
  const Reducing& nonempty() const;

  Reduced reduced() const;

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

/// `grad`, shared evenly among the elements of each result that the bool `winners` marks.
Tensor shared_by(const Tensor& winners, const Reduced& over, const Tensor& grad);

/// The dims from `first` to the last.
Ints dims_from(int first, int rank);

}  // namespace tilewise
