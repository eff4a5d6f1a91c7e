#include <tilewise/ops/creation.hpp>

#include "ops/block_floats.hpp"
#include "ops/creation/defaults.hpp"
#include "ops/support.hpp"

namespace tilewise {

Tensor empty(const Shape& shape, const Options& options) {
  const Device device = options.device.value_or(default_device());
  if (options.dtype && is_block_float(*options.dtype)) {
    // A write to a part reads the rest of its blocks.
    Tensor packed = new_packed("empty", shape.sizes(), *options.dtype,
                               options.layout.value_or(Layout::tile()), device);
    clear_packed(packed);
    return packed;
  }
  return new_contiguous("empty", shape.sizes(), options.dtype.value_or(float32),
                        options.layout.value_or(Layout::row_major()), device);
}

Tensor full(const Shape& shape, const Scalar& fill_value, const Options& options) {
  const DType dtype = options.dtype.value_or(fill_value.default_dtype());
  encode("full", fill_value, dtype);
  return empty(shape, with_dtype(options, dtype)).fill_(fill_value);
}

Tensor zeros(const Shape& shape, const Options& options) { return full(shape, 0.0, options); }
Tensor ones(const Shape& shape, const Options& options) { return full(shape, 1.0, options); }

Tensor empty_like(const Tensor& input, const Options& options) {
  const Options wanted = like(input, options);
  const bool keeps_order = !input.is_contiguous() && !is_block_float(*wanted.dtype) &&
                           wanted.layout == input.layout() && wanted.device == input.device();
  return keeps_order ? new_ordered_like("empty_like", input, *wanted.dtype)
                     : empty(input.shape(), wanted);
}

Tensor full_like(const Tensor& input, const Scalar& fill_value, const Options& options) {
  encode("full_like", fill_value, options.dtype.value_or(input.dtype()));
  return empty_like(input, options).fill_(fill_value);
}

Tensor zeros_like(const Tensor& input, const Options& options) {
  return full_like(input, 0, options);
}

Tensor ones_like(const Tensor& input, const Options& options) {
  return full_like(input, 1, options);
}

}  // namespace tilewise
