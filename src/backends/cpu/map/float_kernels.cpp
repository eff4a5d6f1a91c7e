// A loop for each opcode on float32.

#include "backends/cpu/map/kernels.hpp"
#include "backends/scalar_ops.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/map/float_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/map/float_ops-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

using namespace floats;

namespace {

template <Opcode op>
HWY_INLINE Group evaluate(const Group& a, const Group& b) {
  using enum Opcode;
  if constexpr (op == exp) return math::exp(a);
  if constexpr (op == exp2) return math::exp2(a);
  if constexpr (op == expm1) return math::expm1(a);
  if constexpr (op == tanh) return math::tanh(a);
  if constexpr (op == erf) return math::erf(a);
  if constexpr (op == sigmoid) return math::logistic(splat(1), a);
  if constexpr (op == silu) return math::logistic(a, a);
  if constexpr (op == gelu) return math::gelu(a);
  if constexpr (op == gelu_tanh) return math::gelu_tanh(a);
  if constexpr (op == gelu_slope) return math::gelu_slope(a);
  if constexpr (op == gelu_tanh_slope) return math::gelu_tanh_slope(a);
  return math::by_parts([](V x, V y) TILEWISE_LAMBDA { return evaluate_part<op>(x, y); }, a, b);
}

constexpr bool has_vector_form(Opcode op) {
  using enum Opcode;
  if (needs_remainder(op)) return HWY_NATIVE_FMA;
  return op != constant && op != shift_left && op != shift_right;
}

template <Opcode op>
void run(const Slot& out, const Slot* inputs, int64_t count, bool streams) {
  const Reader<handles_bools(op)> first(inputs[0]);
  const Reader<handles_bools(op)> second(inputs[std::min(operand_count(op) - 1, 1)]);
  const Reader<handles_bools(op)> third(inputs[operand_count(op) - 1]);
  std::byte* const data = out.data;
  const DType dtype = out.dtype;
  for (int64_t i = 0; i < count; i += group * float_lanes) {
    Group a;
    first.read(i, a.parts);
    Group b = a;
    if constexpr (operand_count(op) > 1) second.read(i, b.parts);
    if constexpr (op == Opcode::where) {
      Group c;
      third.read(i, c.parts);
      a = math::by_parts([](V x, V y, V z) TILEWISE_LAMBDA { return chosen(x, y, z); }, a, b, c);
    } else {
      a = evaluate<op>(a, b);
    }
    write<handles_bools(op)>(data, dtype, i, a.parts, streams);
  }
}

template <int Index>
constexpr FloatKernel kernel_at() {
  if constexpr (has_vector_form(static_cast<Opcode>(Index))) return run<static_cast<Opcode>(Index)>;
  return nullptr;
}

template <int... Index>
constexpr auto kernel_table(std::integer_sequence<int, Index...> /*indices*/) {
  return std::array{kernel_at<Index>()...};
}

}  // namespace

FloatKernel select_float_kernel(Opcode opcode) {
  static constexpr auto table = kernel_table(std::make_integer_sequence<int, opcode_count>());
  return table[static_cast<int>(opcode)];
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(select_float_kernel);

FloatKernel float_kernel(Opcode opcode) {
  return HWY_DYNAMIC_DISPATCH(select_float_kernel)(opcode);
}

}  // namespace tilewise::cpu
#endif
