#pragma once

#include <tilewise/tensor.hpp>

namespace tilewise {

/// An argument that is a tensor or a number. Like a `string_view`, it only refers to the tensor.
class Value {
 public:
  Value(const Tensor& tensor) : tensor_(&tensor) {}
  template <std::convertible_to<Scalar> Number>
  Value(Number number) : scalar_(number) {}

  /// Null for a number.
  const Tensor* tensor() const { return tensor_; }
  const Scalar& scalar() const { return scalar_; }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar scalar_ = 0;
};

using OptionalTensor = std::optional<Tensor>;

using OptionalTensors = std::vector<OptionalTensor>;

/// A tensor of the result's shape to write to, instead of a new one. It may be one of the inputs.
using Out = std::optional<Tensor>;

/// What `max` and `min` along a dim return.
struct Extremes {
  Tensor values;
  Tensor indices;
};

}  // namespace tilewise
