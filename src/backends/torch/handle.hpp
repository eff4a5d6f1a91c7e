#pragma once

// ATen's tensors, on our memory or on its own.

#include <tilewise/primitives.hpp>

#include "backends/torch/abi.hpp"

#include <utility>

namespace tilewise::aten {

using primitives::Operand;

/// Whether an ATen tensor can stand for these elements: there are some, aligned, of a dtype that it
/// computes with, and each axis is one stride that is not negative.
bool can_view(const Operand& operand);
bool can_view(const Tensor& tensor);

/// Owns a reference to an ATen tensor.
class Handle {
 public:
  Handle() = default;
  explicit Handle(TensorHandle owned) : tensor_(owned) {}
  // These borrow elements for which `can_view` holds. A tensor's deferred work is not run.
  explicit Handle(const Operand& operand) : Handle(*operand.storage, operand.dtype, operand.view) {}
  explicit Handle(const Tensor& tensor)
      : Handle(*tensor.storage(), tensor.dtype(), tensor.view()) {}
  Handle(Handle&& other) noexcept : tensor_(other.release()) {}
  ~Handle() {
    if (tensor_ != nullptr) abi().delete_tensor.unchecked(tensor_);
  }

  TensorHandle get() const { return tensor_; }
  TensorHandle release() { return std::exchange(tensor_, nullptr); }
  /// Where a function of the ABI puts its result.
  TensorHandle* receiver() { return &tensor_; }

  /// Its base counts from the first element that was borrowed, or from the start of ATen's memory.
  View view() const;
  const void* first_element() const;
  /// For a tensor that ATen has allocated, with the dtype and the extents of `dst`.
  void copy_to(const Operand& dst) const;

 private:
  Handle(const Storage& storage, DType dtype, const View& view);

  TensorHandle tensor_ = nullptr;
};

}  // namespace tilewise::aten
