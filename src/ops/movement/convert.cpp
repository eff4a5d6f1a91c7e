// Copies that keep the shape.

#include <tilewise/ops/movement.hpp>

#include "ops/block_floats.hpp"
#include "ops/support.hpp"

namespace tilewise {
namespace {

const Op convert_op(
    "convert",
    +[](const Tensor& input, DType dtype, Layout layout, Device device, const Padding& padding) {
      if (is_block_float(dtype)) {
        Tensor packed = new_packed("to", input.shape().sizes(), dtype, layout, device, padding);
        if (!copy_packed(packed, input)) write_packed(packed, input);
        return packed;
      }
      Tensor output = new_contiguous("to", input.shape().sizes(), dtype, layout, device, padding);
      transfer(output, input);
      return output;
    });

Tensor converted(const Tensor& input, DType dtype, Layout layout, Device device,
                 const Padding& padding) {
  return derived("to", input, convert_op(input, dtype, layout, device, padding), pass_gradient);
}

/// The sizes of the last two dims once they are rounded up to 32x32 tiles, after the others.
PaddedShape in_tiles(const Shape& shape) { return Layout::tile().pad(shape); }

}  // namespace

Tensor Tensor::to(const Options& options, const std::optional<Scalar>& pad_value) const {
  const bool needs_tiles = options.dtype && is_block_float(*options.dtype) && !layout().is_tiled();
  const Layout new_layout = options.layout.value_or(needs_tiles ? Layout::tile() : layout());
  const DType new_dtype =
      options.dtype.value_or(is_packed(*this) && !new_layout.is_tiled() ? bfloat16 : dtype());
  const bool only_moves = new_dtype == dtype() && new_layout == layout();
  const Padding new_padding{
      .value = pad_value.value_or(padding().to_tile || only_moves ? padding().value : Scalar(0)),
      .to_tile = padding().to_tile && !new_layout.is_tiled()};
  const auto same_padding = [&] {
    if (!pad_value || !(layout().is_tiled() || padding().to_tile)) return true;
    return encode("to", *pad_value, dtype()) == encode("to", padding().value, dtype());
  };
  const Device new_device = options.device.value_or(device());
  if (only_moves && new_device == device() && same_padding()) return *this;
  return converted(*this, new_dtype, new_layout, new_device, new_padding);
}

Tensor contiguous(const Tensor& input) {
  return input.is_contiguous()
             ? input
             : converted(input, input.dtype(), input.layout(), input.device(), {});
}

Tensor clone(const Tensor& input) {
  return converted(input, input.dtype(), input.layout(), input.device(), input.padding());
}

Tensor Tensor::contiguous() const { return tilewise::contiguous(*this); }
Tensor Tensor::clone() const { return tilewise::clone(*this); }

Tensor pad_to_tile(const Tensor& input, const Scalar& value) {
  encode("pad_to_tile", value, input.dtype());
  const Layout layout = input.layout();
  if (layout.is_tiled() && layout.pad(input.shape()) != in_tiles(input.shape())) {
    fail("pad_to_tile", "a tensor in {} is padded to its own tiles, not to 32x32; use to(TILE)",
         text(layout));
  }
  return converted(input, input.dtype(), layout, input.device(),
                   {.value = value, .to_tile = !layout.is_tiled()});
}

Tensor unpad_from_tile(const Tensor& input, const Shape& shape) {
  if (shape.rank() != input.ndim() || in_tiles(shape) != in_tiles(input.shape())) {
    fail("unpad_from_tile",
         "shape {} must have the rank and leading dims of {}, and its last two dims must be "
         "less than 32 below those of the padded shape {}",
         text(shape), text(input.shape()), text(in_tiles(input.shape())));
  }
  Ints amounts;
  for (int dim = shape.rank() - 1; dim >= 0; --dim) {
    amounts.push_back(0);
    amounts.push_back(shape[dim] - input.shape()[dim]);
  }
  return pad(input, amounts, "constant", input.padding().value);
}

}  // namespace tilewise
