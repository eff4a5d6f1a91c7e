#include "backends/torch/handle.hpp"

#include "backends/cpu/overrides.hpp"

namespace tilewise::aten {
namespace {

bool can_view(const Storage& storage, DType dtype, const View& view) {
  return abi().dtypes[static_cast<int>(dtype)] &&
         reinterpret_cast<std::uintptr_t>(storage.address()) % itemsize(dtype) == 0 &&
         std::ranges::all_of(view.axes, [](const Axis& axis) {
           return axis.extent > 0 && axis.is_plain() && axis.stride() >= 0;
         });
}

}  // namespace

bool can_view(const Operand& operand) {
  return can_view(*operand.storage, operand.dtype, operand.view);
}

bool can_view(const Tensor& tensor) {
  return !tensor.layout().is_tiled() && can_view(*tensor.storage(), tensor.dtype(), tensor.view());
}

Handle::Handle(const Storage& storage, DType dtype, const View& view) {
  const Ints sizes = view.extents();
  Ints strides(sizes.size(), 0);
  // We give a dim of size 1 stride 0, for which ATen's matmul would copy the matrix.
  int64_t dense = 1;
  for (int dim = view.rank() - 1; dim >= 0; --dim) {
    strides[dim] = sizes[dim] > 1 ? view.axes[dim].stride() : dense;
    dense = std::max(dense, strides[dim] * sizes[dim]);
  }
  // The ABI has no read-only tensors.
  void* const first = const_cast<std::byte*>(storage.address()) + view.base * itemsize(dtype);
  abi().tensor_from_blob(first, view.rank(), sizes.data(), strides.data(), 0,
                         *abi().dtypes[static_cast<int>(dtype)], abi().cpu, 0, &tensor_);
}

View Handle::view() const {
  View view;
  int64_t rank = 0;
  int64_t* sizes = nullptr;
  int64_t* strides = nullptr;
  abi().get_offset(tensor_, &view.base);
  abi().get_rank(tensor_, &rank);
  abi().get_sizes(tensor_, &sizes);
  abi().get_strides(tensor_, &strides);
  for (int dim = 0; dim < rank; ++dim) view.axes.push_back(Axis::plain(sizes[dim], strides[dim]));
  return view;
}

const void* Handle::first_element() const {
  void* data = nullptr;
  abi().get_data(tensor_, &data);
  return data;
}

void Handle::copy_to(const Operand& dst) const {
  const View source = view();
  int64_t bytes = 0;
  abi().get_storage_size(tensor_, &bytes);
  const auto* const start =
      static_cast<const std::byte*>(first_element()) - source.base * itemsize(dst.dtype);
  const Storage storage(const_cast<std::byte*>(start), bytes, Access::read_only, nullptr);
  cpu::copy_one(dst, {storage, dst.dtype, source});
}

}  // namespace tilewise::aten
