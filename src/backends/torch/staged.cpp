#include "backends/torch/staged.hpp"

#include "core/check.hpp"
#include "layout/algebra.hpp"

namespace tilewise::aten {

Staged Staged::empty(const View& like, DType dtype) {
  View view{.axes = like.axes};
  SmallVector<Axis*, 8> inner_first;
  for (Axis& axis : view.axes) inner_first.insert_at(0, &axis);
  // Tiles and broadcasts have no order to follow, and get the row-major one.
  const auto has_order = [](const Axis& axis) {
    return axis.is_plain() && (axis.stride() != 0 || axis.extent == 1);
  };
  if (std::ranges::all_of(like.axes, has_order))
    std::ranges::sort(inner_first, {}, [](const Axis* axis) { return std::abs(axis->stride()); });
  int64_t count = 1;
  for (Axis* axis : inner_first) {
    *axis = Axis::plain(axis->extent, count);
    count *= axis->extent;
  }
  return {std::make_unique<Storage>(checked_mul("torch", count, itemsize(dtype))), dtype, view};
}

Staged Staged::repeated(const void* value, DType dtype, const Ints& extents) {
  return {std::make_unique<Storage>(const_cast<void*>(value), itemsize(dtype), Access::read_only,
                                    nullptr),
          dtype, repeated_view({}, extents)};
}

Staged Staged::viewable(const Operand& src, DType dtype) {
  if (src.dtype == dtype && can_view(src)) return Staged(src);
  const Operand distinct(*src.storage, src.dtype, without_repeats(src.view));
  Staged copy = empty(distinct.view, dtype);
  cpu::copy_one(*copy, distinct);
  copy.operand_.view = repeated_view(copy.operand_.view, src.view.extents());
  return copy;
}

}  // namespace tilewise::aten
