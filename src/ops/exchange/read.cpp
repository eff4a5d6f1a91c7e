// A tensor's values and bytes, for the caller.

#include <tilewise/borrow.hpp>

#include "ops/block_floats.hpp"
#include "ops/support.hpp"

namespace tilewise {

Scalar Tensor::item() const {
  if (numel() != 1) fail("item", "shape {} has {} elements, not 1", text(shape()), numel());
  if (!device().is_host()) return detach().to({Device::cpu(), Layout::row_major()}).item();
  return is_packed(*this) ? to_vector<float>()[0] : decode(data(), dtype());
}

void Tensor::read_values(void* out, DType dtype) const {
  const Storage target(out, numel() * itemsize(dtype), Access::read_write, nullptr);
  transfer({target, dtype, dense_view(shape().sizes())}, *this);
}

void Tensor::write_bytes(std::span<std::byte> out) const {
  const NoGrad no_grad;
  const Tensor dense =
      from_bytes(out, shape(), dtype(), layout(), Access::read_write, nullptr, padding());
  dense.copy_(*this);
  is_packed(dense) ? write_packed_padding(dense) : write_padding(dense);
}

std::vector<std::byte> Tensor::to_bytes() const {
  std::vector<std::byte> bytes(nbytes());
  write_bytes(bytes);
  return bytes;
}

}  // namespace tilewise
