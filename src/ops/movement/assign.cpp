// Writes to an existing tensor.

#include <tilewise/ops/movement.hpp>

#include "ops/block_floats.hpp"
#include "ops/support.hpp"

namespace tilewise {
namespace {

void write(const Tensor& dst, const Operand& src) {
  is_packed(dst) ? write_packed(dst, src) : transfer(dst, src);
}

const Op copy_op(
    "copy_", +[](const Tensor& input, const Tensor& src) {
      const Tensor apart = apart_from(input, src);
      if (copy_packed(input, apart)) return;
      write(input, {apart, broadcast_source("copy_", apart, input.shape().sizes())});
    });

const Op fill_op(
    "fill_", +[](const Tensor& input, const Scalar& value) {
      const Constant constant("fill_", value, input.dtype());
      write(input, constant.like(input.view()));
    });

}  // namespace

Tensor copy_(const Tensor& input, const Tensor& src) {
  require_writable("copy_", input);
  const View source = broadcast_source("copy_", src, input.shape().sizes());
  Recorder recorder("copy_", {src}, &input);
  if (!is_same_elements(input, {src, source})) {
    input.storage()->will_write();
    copy_op(input, src);
  }
  if (recorder) recorder.finish(input, pass_gradient());
  return input;
}

Tensor fill_(const Tensor& input, const Scalar& value) {
  require_writable("fill_", input);
  encode("fill_", value, input.dtype());
  Recorder recorder("fill_", {}, &input);
  input.storage()->will_write();
  fill_op(input, value);
  if (recorder) recorder.finish(input, [](const Tensor&, Inputs&) {});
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
