#include "ops/support.hpp"

#include "dispatch/crossing.hpp"

namespace tilewise {

Device common_device(std::string_view op, std::span<const Value> values) {
  std::optional<Device> common;
  for (const Value& value : values) {
    const Tensor* const tensor = value.tensor();
    if (tensor == nullptr || (tensor->ndim() == 0 && tensor->device().is_host())) continue;
    if (common && *common != tensor->device()) fail_mixed_devices(op, *common, tensor->device());
    common = tensor->device();
  }
  return common.value_or(Device::cpu());
}

Tensor brought(std::string_view op, const Tensor& tensor, const Options& options) {
  if (!tensor.device().is_host() && tensor.device() != *options.device)
    fail_mixed_devices(op, *options.device, tensor.device());
  return tensor.to(options);
}

Tensor new_tensor(std::string_view op, const Ints& sizes, DType dtype, Layout layout, Device device,
                  const Padding& padding) {
  if (is_block_float(dtype))
    fail<TypeError>(op, "it cannot give {}; convert its result with to", name(dtype));
  const int64_t volume = checked_volume(op, sizes);
  if (!layout.is_tiled() && !padding.to_tile) {
    auto storage = std::make_shared<Storage>(checked_mul(op, volume, itemsize(dtype)), device);
    return Tensor::unchecked(std::move(storage), dtype, layout, dense_view(sizes));
  }
  const bool nonzero_padding = encode(op, padding.value, dtype) != Element{};
  const PaddedShape padded = padding.applied_to(sizes, layout);
  auto storage =
      std::make_shared<Storage>(checked_mul(op, padded.volume(), itemsize(dtype)), device);
  Tensor tensor = Tensor::unchecked(std::move(storage), dtype, layout,
                                    dense_corner(sizes, padded.sizes(), layout), padding);
  // Zeros are left to `to_bytes`, so that a tensor that is mostly padding costs only its elements.
  if (nonzero_padding) write_padding(tensor);
  return tensor;
}

Tensor new_ordered_like(std::string_view op, const Tensor& like, DType dtype) {
  // The common case, in which the view is known already.
  if (!like.layout().is_tiled() && like.view().base == 0 && like.numel() > 0 &&
      is_one_run(like.view())) {
    return Tensor::unchecked(
        std::make_shared<Storage>(checked_mul(op, like.numel(), itemsize(dtype)), like.device()),
        dtype, like.layout(), like.view());
  }
  const auto stride = [&](int64_t dim) { return std::abs(lowest_stride(like.view().axes[dim])); };
  Ints order;
  for (int dim = 0; dim < like.ndim(); ++dim) {
    if (stride(dim) != 0) order.push_back(dim);
  }
  if (like.layout().is_transposed() || std::ranges::is_sorted(order, std::greater(), stride)) {
    return new_tensor(op, like.shape().sizes(), dtype, like.layout(), like.device());
  }
  std::ranges::sort(order, std::greater(), stride);
  // Dims that are broadcast or of size 1 have no place in memory. In front, they are never padded.
  for (int dim = like.ndim() - 1; dim >= 0; --dim) {
    if (stride(dim) == 0) order.insert_at(0, dim);
  }
  Ints sizes;
  for (const int64_t dim : order) sizes.push_back(like.shape()[dim]);
  const Tensor dense = new_tensor(op, sizes, dtype, like.layout(), like.device());
  View view = dense.view();
  for (std::size_t i = 0; i < order.size(); ++i) view.axes[order[i]] = dense.view().axes[i];
  return dense.with_view(view);
}

void write_padding(const Tensor& dense) {
  const PaddedShape padded = dense.padded_shape();
  if (padded.volume() == dense.numel()) return;
  Ints extents = dense.shape().sizes();
  while (extents.size() < padded.sizes().size()) extents.insert_at(0, 1);
  const Constant value("pad_value", dense.padding().value, dense.dtype());
  TransferBatch batch;
  fill_around(batch, {dense, dense_view(padded, dense.layout())}, Ints(extents.size(), 0), extents,
              value);
  batch.flush();
}

void require_writable(std::string_view op, const Tensor& tensor) {
  if (tensor.storage()->access() == Access::read_only) {
    fail(op, "the tensor of shape {} is on memory that was borrowed read-only; clone it first",
         text(tensor.shape()));
  }
  if (overlaps_itself(tensor.view())) {
    fail(op,
         "elements of the tensor of shape {} share memory, as in a broadcast or expanded view; "
         "clone it first",
         text(tensor.shape()));
  }
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  if (a.numel() == 0 || b.numel() == 0 || a.device() != b.device()) return false;
  using Range = std::pair<const std::byte*, const std::byte*>;
  const auto meet = [](const Range& x, const Range& y) {
    return std::less()(x.first, y.second) && std::less()(y.first, x.second);
  };
  // Addresses are compared, not storages: two storages may borrow the same memory.
  const auto whole = [](const Tensor& tensor) {
    return Range(tensor.storage()->address(),
                 tensor.storage()->address() + tensor.storage()->size());
  };
  const auto spanned = [&](const Tensor& tensor) {
    const auto [lowest, highest] = reach(tensor.view());
    const int64_t size = itemsize(tensor.dtype());
    if (is_block_float(tensor.dtype())) return whole(tensor);
    return Range(tensor.storage()->address() + lowest * size,
                 tensor.storage()->address() + (highest + 1) * size);
  };
  return meet(whole(a), whole(b)) && meet(spanned(a), spanned(b));
}

View broadcast_source(std::string_view op, const Tensor& src, const Ints& sizes) {
  View view = src.view();
  while (view.axes.size() > sizes.size() && view.axes[0].extent == 1) view.select(0, 0);
  if (!broadcasts_to(view.extents(), sizes)) {
    fail(op, "a source of shape {} does not broadcast to shape {}", text(src.shape()), text(sizes));
  }
  return repeated_view(view, sizes);
}

Tensor apart_from(const Tensor& output, const Tensor& input) {
  if (!may_overlap(output, input)) return input;
  const View distinct = without_repeats(input.view());
  const Tensor copy = new_tensor("copy", distinct.extents(),
                                 is_block_float(input.dtype()) ? bfloat16 : input.dtype(),
                                 Layout::row_major(), input.device());
  transfer(copy, {input, distinct});
  return copy.with_view(repeated_view(copy.view(), input.shape().sizes()));
}

Operand Constant::like(View view) const {
  view.base = 0;
  for (Axis& axis : view.axes) axis = Axis::plain(axis.extent, 0);
  return {storage_, dtype_, view};
}

void TransferBatch::add(const Operand& dst, const Operand& src) {
  constexpr std::size_t capacity = 64;
  if (dst.view.volume() == 0) return;
  if (transfers_.size() == capacity) flush();
  transfers_.reserve(capacity);
  transfers_.push_back({.dst = dst, .src = src});
}

void TransferBatch::flush() {
  if (!transfers_.empty()) primitives::copy(transfers_);
  transfers_.clear();
}

void fill_around(TransferBatch& batch, Operand outer, const Ints& start, const Ints& extents,
                 const Constant& value) {
  for (int dim = 0; dim < outer.view.rank(); ++dim) {
    const int64_t end = start[dim] + extents[dim];
    for (const auto& [first, count] :
         {std::pair(int64_t{0}, start[dim]), std::pair(end, outer.view.axes[dim].extent - end)}) {
      Operand strip = outer;
      strip.view.slice(dim, first, count);
      batch.add(strip, value.like(strip.view));
    }
    outer.view.slice(dim, start[dim], extents[dim]);
  }
}

}  // namespace tilewise
