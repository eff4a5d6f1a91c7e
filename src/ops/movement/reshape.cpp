#include <tilewise/ops/movement.hpp>

#include "core/arithmetic.hpp"
#include "ops/block_floats.hpp"
#include "ops/slabs.hpp"
#include "ops/views/gradients.hpp"

#include <numeric>

namespace tilewise {
namespace {

/// Copies a stack of matrices to or from the one matrix of all their rows, if `stack` and `joined`
/// are such. The matrices that start in the same row of a tile make one transfer.
bool copy_stacked_rows(const Tensor& stack, const Tensor& joined, bool joins) {
  // Below this, planning the transfers costs more than a second pass.
  constexpr int64_t least_elements = 4096;
  if (stack.ndim() < 3 || joined.ndim() < 2 || stack.numel() == 0) return false;
  const int64_t height = stack.shape()[-2];
  const int64_t width = stack.shape()[-1];
  const int64_t rows = joined.shape()[-2];
  if (joined.shape()[-1] != width || rows % height != 0 || height < Layout::face_size) return false;
  const int64_t count = rows / height;
  const int64_t outer = stack.numel() / rows / width;
  const int64_t period = Layout::default_tile_size / std::gcd(height, Layout::default_tile_size);
  if (stack.numel() < least_elements * std::min(period, count)) return false;
  const std::optional<View> matrices =
      reshape_view(stack.view(), {outer, count, height, width}, true);
  const std::optional<View> all_rows = reshape_view(joined.view(), {outer, rows, width}, true);
  if (!matrices || !all_rows || !matrices->axes[1].is_plain()) return false;
  const Axis& down = all_rows->axes[1];
  TransferBatch batch;
  for (int64_t first = 0; first < std::min(period, count); ++first) {
    Operand some(stack, *matrices);
    Operand their_rows(joined, *all_rows);
    const int64_t taken = ceil_div(count - first, period);
    some.view.slice(1, first, taken, period);
    their_rows.view.slice(1, first * height, height);
    their_rows.view.axes.insert_at(
        1, Axis::plain(taken, down.offset(period * height) - down.offset(0)));
    joins ? batch.add(their_rows, some) : batch.add(some, their_rows);
  }
  batch.flush();
  return true;
}

const Op reshape_op(
    "reshape", +[](const Tensor& input, const Ints& shape) {
      if (const auto view = reshape_view(input.view(), shape, input.layout().is_tiled())) {
        return input.with_view(*view);
      }
      Tensor output = new_like("reshape", input, shape);
      if (const auto view = reshape_view(output.view(), input.shape().sizes(), true)) {
        transfer({output, *view}, input);
      } else if (!copy_stacked_rows(input, output, true) &&
                 !copy_stacked_rows(output, input, false)) {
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
