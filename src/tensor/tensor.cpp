#include <tilewise/tensor.hpp>

#include "core/check.hpp"
#include "layout/algebra.hpp"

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
    : data_(std::make_shared<const Data>(std::move(storage), dtype, layout, view, padding)) {
  if (numel() == 0) return;
  const auto [lowest, highest] = reach(view);
  const auto elements = static_cast<int64_t>(data_->storage->size()) / itemsize(dtype);
  if (lowest < 0 || highest >= elements) {
    fail("Tensor", "the view reaches elements {} to {} of a storage that has {}", lowest, highest,
         elements);
  }
}

Tensor Tensor::with_view(const View& view) const {
  return unchecked(storage(), dtype(), layout(), view);
}

PaddedShape Tensor::padded_shape() const {
  return (padding().to_tile ? Layout::tile() : layout()).pad(shape());
}

bool Tensor::is_contiguous() const {
  if (numel() == 0) return true;
  if (!layout().is_tiled()) {
    int64_t stride = 1;
    for (int dim = ndim() - 1; dim >= 0; --dim) {
      const Axis& axis = view().axes[dim];
      if (axis.extent > 1 && axis.stride() != stride) return false;
      stride *= axis.extent;
    }
    return true;
  }
  const int64_t tile = int64_t{layout().tile_height()} * layout().tile_width();
  const auto elements = static_cast<int64_t>(storage()->size()) / itemsize(dtype());
  if (view().base % tile != 0) return false;
  const PaddedShape padded = padded_shape();
  return padded.volume() <= elements - view().base &&
         view().axes == dense_corner(shape().sizes(), padded.sizes(), layout()).axes;
}

void* Tensor::data() const {
  int64_t offset = view().base;
  for (const Axis& axis : view().axes) offset += numel() == 0 ? 0 : axis.offset(0);
  return storage()->data() + offset * itemsize(dtype());
}

std::size_t Tensor::nbytes() const {
  return checked_mul("nbytes", padded_shape().volume(), itemsize(dtype()));
}

}  // namespace tilewise
