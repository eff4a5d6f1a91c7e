// Comparisons, logic, integers and float64: loops that the compiler vectorises.

#include "backends/cpu/map/kernels.hpp"
#include "backends/scalar_ops.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/map/typed_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

template <Opcode op, class T>
void run(std::byte* out, const std::byte* first, const std::byte* second, const std::byte* third,
         int64_t count) {
  // The output is apart from an input, or is that input.
#ifndef __clang__
#pragma GCC ivdep
#endif
  for (int64_t i = 0; i < count; ++i) scalar::apply<op, T>(out, first, second, third, i);
}

struct Loops {
  template <Opcode op, class T>
  static constexpr TypedKernel function() {
    return run<op, T>;
  }
};

}  // namespace

TypedKernel select_typed_kernel(Opcode opcode, DType compute) {
  return scalar::function_for<Loops>(opcode, compute);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(select_typed_kernel);

TypedKernel typed_kernel(Opcode opcode, DType compute) {
  return HWY_DYNAMIC_DISPATCH(select_typed_kernel)(opcode, compute);
}

}  // namespace tilewise::cpu
#endif
