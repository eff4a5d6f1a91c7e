#pragma once

#include <tilewise/tensor.hpp>

namespace tilewise {

/// A row-major tensor on the caller's memory, at any alignment on the host, with `strides` in
/// elements. `owner` is held while the tensor or a view of it lives; without one, the caller keeps
/// the memory alive.
Tensor borrow(void* data, const Shape& shape, const Ints& strides, DType dtype,
              Access access = Access::read_write, std::shared_ptr<const void> owner = nullptr,
              Device device = Device::cpu());

/// A tensor on bytes that are already in `layout`, padding included: the inverse of `to_bytes`.
Tensor from_bytes(std::span<std::byte> bytes, const Shape& shape, DType dtype,
                  Layout layout = Layout::row_major(), Access access = Access::read_write,
                  std::shared_ptr<const void> owner = nullptr, const Padding& padding = {});

/// A new tensor with a copy of `count` row-major values of type `dtype`.
Tensor from_values(const void* values, std::size_t count, DType dtype, const Shape& shape,
                   const Options& options = {});

/// A new tensor with a copy of row-major values: `tensor<float>({1, 2, 3, 4}, {2, 2})`.
template <class T>
Tensor tensor(const std::vector<T>& values, const Shape& shape, const Options& options = {}) {
  if constexpr (std::is_same_v<T, bool>) {
    const std::vector<std::uint8_t> bytes(values.begin(), values.end());
    return from_values(bytes.data(), bytes.size(), bool_, shape, options);
  } else {
    return from_values(values.data(), values.size(), dtype_of<T>(), shape, options);
  }
}

}  // namespace tilewise
