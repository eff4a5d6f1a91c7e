// Tensors from the caller's memory.

#include <tilewise/borrow.hpp>

#include "layout/block_float.hpp"
#include "ops/support.hpp"

namespace tilewise {

Tensor borrow(void* data, const Shape& shape, const Ints& strides, DType dtype, Access access,
              std::shared_ptr<const void> owner, Device device) {
  if (std::ssize(strides) != shape.rank()) {
    fail("borrow", "strides {} must have one entry for each dim of shape {}", text(strides),
         text(shape));
  }
  if (shape.volume() == 0)
    return new_tensor("borrow", shape.sizes(), dtype, Layout::row_major(), device);
  if (data == nullptr) fail("borrow", "the address of a tensor of shape {} is null", text(shape));
  if (!device.is_host() && reinterpret_cast<std::uintptr_t>(data) % itemsize(dtype) != 0)
    fail("borrow", "{} on {} must be aligned to its size", name(dtype), device.name());
  checked_mul("borrow", shape.volume(), itemsize(dtype));
  View view;
  int64_t elements = 1;
  for (int dim = 0; dim < shape.rank(); ++dim) {
    view.axes.push_back(Axis::plain(shape[dim], strides[dim]));
    const int64_t span = checked_mul("borrow", shape[dim] - 1, strides[dim]);
    elements = checked_add("borrow", elements, checked_mul("borrow", span, span < 0 ? -1 : 1));
    if (span < 0) view.base -= span;
  }
  const int64_t bytes = checked_mul("borrow", elements, itemsize(dtype));
  std::byte* const lowest = static_cast<std::byte*>(data) - view.base * itemsize(dtype);
  return {std::make_shared<Storage>(lowest, bytes, access, std::move(owner), device), dtype,
          Layout::row_major(), view};
}

Tensor from_bytes(std::span<std::byte> bytes, const Shape& shape, DType dtype, Layout layout,
                  Access access, std::shared_ptr<const void> owner, const Padding& padding) {
  const PaddedShape padded = padding.applied_to(shape, layout);
  const int64_t needed = bytes_of("from_bytes", padded.volume(), dtype, layout);
  if (std::ssize(bytes) != needed) {
    fail("from_bytes", "shape {} of {} in {} takes {} bytes, not {}", text(shape), name(dtype),
         text(layout), needed, bytes.size());
  }
  encode("from_bytes", padding.value, dtype);
  auto storage = std::make_shared<Storage>(bytes.data(), bytes.size(), access, std::move(owner));
  if (is_block_float(dtype)) storage->packing = packing_of(shape.sizes(), layout, false);
  return {std::move(storage), dtype, layout, dense_corner(shape.sizes(), padded.sizes(), layout),
          padding};
}

Tensor from_values(const void* values, std::size_t count, DType dtype, const Shape& shape,
                   const Options& options) {
  if (static_cast<int64_t>(count) != shape.volume()) {
    fail("tensor", "shape {} takes {} values, not {}", text(shape), shape.volume(), count);
  }
  const Device device = options.device.value_or(default_device());
  if (options.dtype && is_block_float(*options.dtype))
    return from_values(values, count, dtype, shape, device).to(options);
  const Storage source(const_cast<void*>(values), count * itemsize(dtype), Access::read_only,
                       nullptr);
  Tensor output = new_contiguous("tensor", shape.sizes(), options.dtype.value_or(dtype),
                                 options.layout.value_or(Layout::row_major()), device);
  transfer(output, {source, dtype, dense_view(shape.sizes())});
  return output;
}

}  // namespace tilewise
