#include <tilewise/tensor.hpp>

#include "core/check.hpp"
#include "layout/algebra.hpp"
#include "layout/block_float.hpp"

#include <cmath>

namespace tilewise {

Tensor::Data::Data(std::shared_ptr<Storage> storage, DType dtype, Layout layout, const View& view,
                   const Padding& padding)
    : storage(std::move(storage)),
      dtype(dtype),
      layout(layout),
      padding(padding),
      shape(view.extents()),
      view(view) {
  // An empty view addresses nothing, so its base need not have stayed within the storage.
  if (shape.volume() == 0) this->view.base = 0;
}

Tensor::Tensor(std::shared_ptr<Storage> storage, DType dtype, Layout layout, const View& view,
               const Padding& padding)
    : data_(std::make_shared<Data>(std::move(storage), dtype, layout, view, padding)) {
  if (numel() == 0) return;
  // In floating point, which cannot overflow, this bounds the terms that `reach` adds up.
  double bound = std::abs(static_cast<double>(view.base));
  for (const Axis& axis : view.axes) {
    const auto size = [](int64_t value) { return std::abs(static_cast<double>(value)); };
    const double positions = size(axis.origin) + size(axis.step) * size(axis.extent);
    bound += positions * (1 + size(axis.strides[2])) +
             32 * (size(axis.strides[0]) + size(axis.strides[1]));
    if (axis.bits[0] < 0 || axis.bits[1] < 0 || axis.bits[0] > 5 - axis.bits[1]) bound = INFINITY;
  }
  if (bound > 0x1p62)
    fail("Tensor", "the view's offsets overflow 64 bits, or its digits are too wide");
  const auto [lowest, highest] = reach(view);
  const int64_t elements = capacity_of(*data_->storage, dtype);
  if (lowest < 0 || highest >= elements) {
    fail("Tensor", "the view reaches elements {} to {} of a storage that has {}", lowest, highest,
         elements);
  }
}

Tensor Tensor::with_view(const View& view) const {
  return unchecked(storage(), dtype(), layout(), view);
}

PaddedShape Tensor::padded_shape() const { return padding().applied_to(shape(), layout()); }

bool Tensor::is_contiguous() const {
  if (numel() == 0) return true;
  if (!layout().is_tiled()) return is_one_run(view());
  const int64_t tile = int64_t{layout().tile_height()} * layout().tile_width();
  const int64_t elements = capacity_of(*storage(), dtype());
  if (view().base % tile != 0) return false;
  const PaddedShape padded = padded_shape();
  return padded.volume() <= elements - view().base &&
         view().axes == dense_corner(shape().sizes(), padded.sizes(), layout()).axes;
}

void* Tensor::data() const {
  storage()->settle_readers();
  int64_t offset = view().base;
  for (const Axis& axis : view().axes) offset += numel() == 0 ? 0 : axis.offset(0);
  if (is_block_float(dtype())) return BlockCodec(dtype(), *storage()).exponent(offset);
  return storage()->data() + offset * itemsize(dtype());
}

std::size_t Tensor::nbytes() const {
  return bytes_of("nbytes", padded_shape().volume(), dtype(), layout());
}

}  // namespace tilewise
