#include "backends/cpu/map/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/map/float_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

using V = FloatVec;

using Group = math::Pack<V>;

template <Opcode op>
HWY_INLINE V evaluate_part(V a, V b) {
  using enum Opcode;
  if constexpr (op == identity) return a;
  if constexpr (op == neg) return hn::Neg(a);
  if constexpr (op == abs) return hn::Abs(a);
  if constexpr (op == relu) return math::at_least(a, 0);
  if constexpr (op == floor) return hn::CopySign(hn::Floor(a), a);
  if constexpr (op == ceil) return hn::CopySign(hn::Ceil(a), a);
  if constexpr (op == round) return hn::Round(a);
  if constexpr (op == trunc) return hn::Trunc(a);
  if constexpr (op == sqrt) return hn::Sqrt(a);
  if constexpr (op == rsqrt) return splat(1) / hn::Sqrt(a);
  if constexpr (op == log) return math::log(a);
  if constexpr (op == log2) return math::log2(a);
  if constexpr (op == log10) return math::log10(a);
  if constexpr (op == log1p) return math::log1p(a);
  if constexpr (op == sin) return math::sin(a);
  if constexpr (op == cos) return math::cos(a);
  if constexpr (op == tan) return math::tan(a);
  if constexpr (op == div) return a / b;
  if constexpr (op == atan2) return math::atan2(a, b);
  if constexpr (op == add) return a + b;
  if constexpr (op == sub) return a - b;
  if constexpr (op == mul) return a * b;
  if constexpr (op == pow) return math::pow(a, b);
  return hn::IfThenElse(hn::Or(op == maximum ? b > a : b < a, hn::IsNaN(b)), b, a);
}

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
  return (op > constant && op <= mul && op != bitwise_not) || (op >= pow && op <= minimum);
}

constexpr int group = math::pack_size;

/// The branches on the dtype cost little beside a group's work, and save a pass for each cast.
class Reader {
 public:
  explicit HWY_INLINE Reader(const Slot& slot)
      : data_(slot.data), dtype_(slot.is_single ? bool_ : slot.dtype) {}

  HWY_INLINE void read(int64_t first, V (&values)[group]) const {
    if (dtype_ == float32) {
      read_as<float>(first, values);
    } else if (dtype_ == bfloat16) {
      read_as<BFloat16>(first, values);
    } else if (dtype_ == float16) {
      read_as<Float16>(first, values);
    } else {
      unrolled<group>([&](int i) TILEWISE_LAMBDA { values[i] = splat(load<float>(data_)); });
    }
  }

 private:
  template <class T>
  HWY_INLINE void read_as(int64_t first, V (&values)[group]) const {
    unrolled<group>([&](int i) TILEWISE_LAMBDA {
      values[i] = load_floats<T>(Floats(), data_ + (first + i * float_lanes) * sizeof(T));
    });
  }

  const std::byte* data_;
  DType dtype_;
};

template <class T>
HWY_INLINE void write_as(std::byte* to, const V (&values)[group], bool streams) {
  const hn::ScalableTag<BitsOf<T>> d;
  constexpr int count = group * sizeof(T) / 4;
  hn::Vec<decltype(d)> bits[count];
  unrolled<count>([&](int i) TILEWISE_LAMBDA {
    if constexpr (sizeof(T) == 4) {
      bits[i] = narrow<T>(Floats(), values[i]);
    } else {
      bits[i] = narrow_pair<T>(Floats(), values[2 * i], values[2 * i + 1]);
    }
  });
  auto* const typed = reinterpret_cast<BitsOf<T>*>(to);
  if (streams) {
    unrolled<count>([&](int i)
                        TILEWISE_LAMBDA { hn::Stream(bits[i], d, typed + i * hn::Lanes(d)); });
  } else {
    unrolled<count>([&](int i)
                        TILEWISE_LAMBDA { hn::StoreU(bits[i], d, typed + i * hn::Lanes(d)); });
  }
}

template <Opcode op>
void run(const Slot& out, const Slot* inputs, int64_t count, bool streams) {
  const Reader first(inputs[0]);
  const Reader second(inputs[operand_count(op) - 1]);
  std::byte* const data = out.data;
  const DType dtype = out.dtype;
  for (int64_t i = 0; i < count; i += group * float_lanes) {
    Group a;
    first.read(i, a.parts);
    Group b = a;
    if constexpr (operand_count(op) > 1) second.read(i, b.parts);
    a = evaluate<op>(a, b);
    if (dtype == float32) {
      write_as<float>(data + 4 * i, a.parts, streams);
    } else if (dtype == bfloat16) {
      write_as<BFloat16>(data + 2 * i, a.parts, streams);
    } else {
      write_as<Float16>(data + 2 * i, a.parts, streams);
    }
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
