// Plain loops for each primitive, one element at a time. They are what other backends must match.

#include "backends/reference/walk.hpp"
#include "backends/series.hpp"
#include "core/cast.hpp"
#include "dispatch/builtin.hpp"

namespace tilewise {
namespace reference {
namespace {

using primitives::Operand;
using primitives::Transfer;
using ElementCast = void (*)(void* to, const void* from);

ElementCast element_cast(DType to, DType from) {
  return visit_dtype(to, [&]<class To>() {
    return visit_dtype(from, []<class From>() -> ElementCast {
      if constexpr (std::is_same_v<To, From>) {
        return [](void* dst, const void* src) { std::memcpy(dst, src, sizeof(To)); };
      } else {
        return [](void* dst, const void* src) { store(dst, cast<To>(load<From>(src))); };
      }
    });
  });
}

bool copy(std::span<const Transfer> transfers) {
  for (const Transfer& transfer : transfers) {
    const ElementCast move = element_cast(transfer.dst.dtype, transfer.src.dtype);
    for_each_index(transfer.dst.view.extents(), [&](const Ints& index) {
      move(address(transfer.dst, index), address(transfer.src, index));
    });
  }
  return true;
}

bool generate(const Operand& dst, const primitives::Series& series, int64_t first) {
  for_each_index(dst.view.extents(), [&](const Ints& index) {
    series::write(address(dst, index), dst.dtype, series, first + index[0], 1);
  });
  return true;
}

}  // namespace
}  // namespace reference

Backend make_reference_backend() {
  Backend backend("reference", nullptr);
  backend.override_op("copy", reference::copy);
  backend.override_op("generate", reference::generate);
  return backend;
}

}  // namespace tilewise
