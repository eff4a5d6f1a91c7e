// Writes to an existing tensor.

#include <tilewise/ops/movement.hpp>

#include "ops/support.hpp"

namespace tilewise {
namespace {

/// `src` repeated to the shape of `dst`. As in NumPy, it may have more leading dims of size 1.
View broadcast_source(const Tensor& dst, const Tensor& src) {
  View view = src.view();
  while (view.rank() > dst.ndim() && view.axes[0].extent == 1) view.select(0, 0);
  if (!broadcasts_to(view.extents(), dst.shape().sizes())) {
    fail("copy_", "a source of shape {} does not broadcast to shape {}", text(src.shape()),
         text(dst.shape()));
  }
  return repeated_view(view, dst.shape().sizes());
}

const Op copy_op(
    "copy_", +[](const Tensor& input, const Tensor& src) {
      const Tensor apart = apart_from(input, src);
      transfer(input, {apart, broadcast_source(input, apart)});
    });

const Op fill_op(
    "fill_", +[](const Tensor& input, const Scalar& value) {
      const Constant constant("fill_", value, input.dtype());
      transfer(input, constant.like(input.view()));
    });

}  // namespace

Tensor copy_(const Tensor& input, const Tensor& src) {
  require_writable("copy_", input);
  const Operand source(src, broadcast_source(input, src));
  const bool onto_itself = source.base() == Operand(input).base() && src.dtype() == input.dtype() &&
                           source.view.axes == input.view().axes;
  if (!onto_itself) copy_op(input, src);
  return input;
}

Tensor fill_(const Tensor& input, const Scalar& value) {
  require_writable("fill_", input);
  encode("fill_", value, input.dtype());
  fill_op(input, value);
  return input;
}

Tensor zero_(const Tensor& input) { return fill_(input, 0); }

const Tensor& Tensor::copy_(const Tensor& src) const {
  tilewise::copy_(*this, src);
  return *this;
}

const Tensor& Tensor::fill_(const Scalar& value) const {
  tilewise::fill_(*this, value);
  return *this;
}

}  // namespace tilewise
