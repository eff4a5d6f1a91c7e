#include "dispatch/crossing.hpp"

#include <tilewise/driver.hpp>

#include "core/check.hpp"
#include "layout/algebra.hpp"
#include "layout/boxes.hpp"

namespace tilewise {
namespace {

using primitives::Operand;

/// A cast to bfloat16 would change the codes that stand for NaN.
DType plain_type(DType dtype) { return is_block_float(dtype) ? float32 : dtype; }

void copy_within(const Operand& dst, const Operand& src) {
  const primitives::Transfer one{.dst = dst, .src = src};
  primitives::copy({&one, 1});
}

/// `dst` is one run of the plain type of `src`.
void send(const Operand& dst, const Operand& src) {
  const std::size_t bytes = dst.view.volume() * itemsize(dst.dtype);
  const bool is_ready = src.dtype == dst.dtype && is_one_run(src.view);
  if (!is_ready || !(src.device().is_host() || dst.device().is_host())) {
    const Storage buffer(bytes, is_ready ? Device::cpu() : src.device());
    const Operand staged(buffer, dst.dtype, dense_view(dst.view.extents()));
    copy_within(staged, src);
    send(dst, staged);
  } else if (src.device().is_host()) {
    dst.device().driver()->upload(dst.base(), src.base(), bytes);
  } else {
    src.device().driver()->download(dst.base(), src.base(), bytes);
  }
}

}  // namespace

Moved::Moved(const Operand& src, Device device)
    : storage_(without_repeats(src.view).volume() * itemsize(plain_type(src.dtype)), device),
      operand_(storage_, plain_type(src.dtype), dense_view(without_repeats(src.view).extents())) {
  if (storage_.size() > 0) send(operand_, {*src.storage, src.dtype, without_repeats(src.view)});
  operand_.view = repeated_view(operand_.view, src.view.extents());
}

void copy_across(const primitives::Transfer& transfer) {
  if (transfer.dst.view.volume() == 0) return;
  // In the destination's order, whole tiles on both sides are one run.
  std::array views{transfer.dst.view, transfer.src.view};
  coalesce(views);
  const Operand dst(*transfer.dst.storage, transfer.dst.dtype, views[0]);
  const Operand src(*transfer.src.storage, transfer.src.dtype, views[1]);
  if (is_one_run(dst.view) && dst.dtype == plain_type(src.dtype) &&
      without_repeats(src.view) == src.view) {
    send(dst, src);
  } else {
    copy_within(dst, Moved(src, dst.device()).operand());
  }
}

void fail_mixed_devices(std::string_view op, Device one, Device other) {
  fail(op, "the tensors must be on one device, but one is on {} and another on {}; move it with to",
       one.name(), other.name());
}

}  // namespace tilewise
