#pragma once

#include "backends/cpu/overrides.hpp"
#include "layout/algebra.hpp"

namespace tilewise::cpu {

/// A small operand, such as a weight, as consecutive elements of one dtype: where it is if it is
/// that already, else as a copy.
class Dense {
 public:
  Dense() = default;
  Dense(const Operand& source, DType dtype) : data_(source.base()) {
    if (source.dtype == dtype && is_one_run(source.view)) return;
    const Storage& copy = copy_.emplace(source.view.volume() * itemsize(dtype));
    copy_one({copy, dtype, dense_view(source.view.extents())}, source);
    data_ = copy.data();
  }
  static Dense floats(const OptionalTensor& tensor) {
    return tensor ? Dense(*tensor, float32) : Dense();
  }

  /// Null if there is no operand.
  const std::byte* data() const { return data_; }

 private:
  std::optional<Storage> copy_;
  const std::byte* data_ = nullptr;
};

/// `tensor`, or a copy of it that lies as `like` does. `like` is new, and has the same dtype.
inline Tensor laid_out_as(const Tensor& tensor, const Tensor& like) {
  if (tensor.view().axes == like.view().axes) return tensor;
  Tensor copy = Tensor::unchecked(std::make_shared<Storage>(like.storage()->size()), like.dtype(),
                                  like.layout(), like.view());
  copy_one(copy, tensor);
  return copy;
}

}  // namespace tilewise::cpu
