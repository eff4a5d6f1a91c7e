#include "ops/outputs.hpp"

#include "core/check.hpp"
#include "layout/algebra.hpp"
#include "ops/transfers.hpp"

namespace tilewise {

namespace {

bool is_mostly_padding(int64_t elements, const PaddedShape& padded) {
  return elements <= padded.volume() / 4;
}

Tensor new_with(std::string_view op, const Ints& sizes, DType dtype, Layout layout, Device device,
                const Padding& padding, bool may_be_compact) {
  if (is_block_float(dtype))
    fail<TypeError>(op, "it cannot give {}; convert its result with to", name(dtype));
  const int64_t volume = checked_volume(op, sizes);
  const auto without_padding = [&] {
    auto storage = std::make_shared<Storage>(checked_mul(op, volume, itemsize(dtype)), device);
    return Tensor::unchecked(std::move(storage), dtype, layout, dense_view(sizes));
  };
  if (!layout.is_tiled() && !padding.to_tile) return without_padding();
  const PaddedShape padded = padding.applied_to(sizes, layout);
  const int64_t bytes = checked_mul(op, padded.volume(), itemsize(dtype));
  if (may_be_compact && is_mostly_padding(volume, padded)) return without_padding();
  return Tensor::unchecked(std::make_shared<Storage>(bytes, device), dtype, layout,
                           dense_corner(sizes, padded.sizes(), layout), padding);
}

}  // namespace

Tensor new_contiguous(std::string_view op, const Ints& sizes, DType dtype, Layout layout,
                      Device device, const Padding& padding) {
  const bool pads =
      (layout.is_tiled() || padding.to_tile) && encode(op, padding.value, dtype) != Element{};
  Tensor tensor = new_with(op, sizes, dtype, layout, device, padding, false);
  // Zeros are left to `to_bytes`, so that a tensor that is mostly padding costs only its elements.
  if (pads) write_padding(tensor);
  return tensor;
}

Tensor new_tensor(std::string_view op, const Ints& sizes, DType dtype, Layout layout,
                  Device device) {
  return new_with(op, sizes, dtype, layout, device, {}, true);
}

bool lies_as_new(const Tensor& tensor) {
  const bool is_compact =
      tensor.layout().is_tiled() && is_mostly_padding(tensor.numel(), tensor.padded_shape());
  return is_compact ? is_one_run(tensor.view()) : tensor.is_contiguous();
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

}  // namespace tilewise
