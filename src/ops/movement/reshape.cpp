#include <tilewise/ops/movement.hpp>

#include "ops/block_floats.hpp"
#include "ops/slabs.hpp"
#include "ops/views/gradients.hpp"

namespace tilewise {
namespace {

const Op reshape_op(
    "reshape", +[](const Tensor& input, const Ints& shape) {
      if (const auto view = reshape_view(input.view(), shape, input.layout().is_tiled())) {
        return input.with_view(*view);
      }
      Tensor output = new_like("reshape", input, shape);
      if (const auto view = reshape_view(output.view(), input.shape().sizes(), true)) {
        transfer({output, *view}, input);
      } else {
        write_in_slabs(
            output, input.dtype(), input.shape()[-1],
            [&](const Operand& buffer, int64_t first) { read_slab(buffer, input, first); });
      }
      return output;
    });

Tensor reshaped(const Tensor& input, const Ints& sizes) {
  if (is_packed(input) && !reshape_view(input.view(), sizes, true)) {
    return via_floats(input, [&](const Tensor& x) { return reshaped(x, sizes); });
  }
  return derived("reshape", input, reshape_op(input, sizes), [&] { return reshaped_back(input); });
}

/// The input's sizes with `count` dims from `first` replaced by `sizes`.
Ints replace_dims(const Tensor& input, int first, int count, const Ints& sizes) {
  Ints shape(input.shape().begin(), input.shape().begin() + first);
  for (const int64_t size : sizes) shape.push_back(size);
  for (int dim = first + count; dim < input.ndim(); ++dim) shape.push_back(input.shape()[dim]);
  return shape;
}

}  // namespace

Tensor reshape(const Tensor& input, const Ints& shape) {
  return reshaped(input, resolve_sizes("reshape", shape, input.numel()));
}

Tensor flatten(const Tensor& input, int64_t start_dim, int64_t end_dim) {
  const int first = resolve_dim("flatten", input.shape(), start_dim);
  const int last = resolve_dim("flatten", input.shape(), end_dim);
  if (first > last) {
    fail("flatten", "start_dim {} comes after end_dim {} in shape {}", start_dim, end_dim,
         text(input.shape()));
  }
  int64_t merged = 1;
  for (int dim = first; dim <= last && dim < input.ndim(); ++dim) merged *= input.shape()[dim];
  return reshaped(input, replace_dims(input, first, last - first + 1, {merged}));
}

Tensor unflatten(const Tensor& input, int64_t dim, const Ints& sizes) {
  const int axis = resolve_existing_dim("unflatten", input.shape(), dim);
  if (sizes.empty()) fail("unflatten", "sizes must not be empty");
  const Ints shape =
      replace_dims(input, axis, 1, resolve_sizes("unflatten", sizes, input.shape()[axis]));
  checked_volume("unflatten", shape);
  return reshaped(input, shape);
}

}  // namespace tilewise
