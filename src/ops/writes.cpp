#include "ops/writes.hpp"

#include "core/check.hpp"
#include "layout/algebra.hpp"
#include "ops/outputs.hpp"
#include "ops/transfers.hpp"

namespace tilewise {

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

}  // namespace tilewise
