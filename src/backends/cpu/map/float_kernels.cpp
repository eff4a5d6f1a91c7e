#include "backends/cpu/map/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/map/float_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

using V = FloatVec;

template <Opcode op>
HWY_INLINE V evaluate(V a, V b) {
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
  if constexpr (op == exp) return math::exp(a);
  if constexpr (op == exp2) return math::exp2(a);
  if constexpr (op == expm1) return math::expm1(a);
  if constexpr (op == log) return math::log(a);
  if constexpr (op == log2) return math::log2(a);
  if constexpr (op == log10) return math::log10(a);
  if constexpr (op == log1p) return math::log1p(a);
  if constexpr (op == sin) return math::sin(a);
  if constexpr (op == cos) return math::cos(a);
  if constexpr (op == tan) return math::tan(a);
  if constexpr (op == tanh) return math::tanh(a);
  if constexpr (op == erf) return math::erf(a);
  if constexpr (op == sigmoid) return math::logistic(splat(1), a);
  if constexpr (op == silu) return math::logistic(a, a);
  if constexpr (op == gelu) return math::gelu(a);
  if constexpr (op == gelu_tanh) return math::gelu_tanh(a);
  if constexpr (op == div) return a / b;
  if constexpr (op == atan2) return math::atan2(a, b);
  if constexpr (op == add) return a + b;
  if constexpr (op == sub) return a - b;
  if constexpr (op == mul) return a * b;
  if constexpr (op == pow) return math::pow(a, b);
  return hn::IfThenElse(hn::Or(op == maximum ? b > a : b < a, hn::IsNaN(b)), b, a);
}

constexpr bool has_vector_form(Opcode op) {
  using enum Opcode;
  return (op > constant && op <= mul && op != bitwise_not) || (op >= pow && op <= minimum);
}

/// The branches on the dtype cost little beside two vectors' work, and save a pass for each cast.
class Reader {
 public:
  explicit HWY_INLINE Reader(const Slot& slot)
      : data_(slot.data), dtype_(slot.is_single ? bool_ : slot.dtype) {}

  HWY_INLINE void read(int64_t i, V& low, V& high) const {
    if (dtype_ == float32) {
      read_as<float>(i, low, high);
    } else if (dtype_ == bfloat16) {
      read_as<BFloat16>(i, low, high);
    } else if (dtype_ == float16) {
      read_as<Float16>(i, low, high);
    } else {
      low = high = splat(load<float>(data_));
    }
  }

 private:
  template <class T>
  HWY_INLINE void read_as(int64_t i, V& low, V& high) const {
    low = load_floats<T>(Floats(), data_ + i * sizeof(T));
    high = load_floats<T>(Floats(), data_ + (i + float_lanes) * sizeof(T));
  }

  const std::byte* data_;
  DType dtype_;
};

template <class D>
HWY_INLINE void put(D d, std::byte* to, hn::Vec<D> vector, bool streams) {
  if (streams) {
    hn::Stream(vector, d, reinterpret_cast<hn::TFromD<D>*>(to));
  } else {
    store_vector(d, to, vector);
  }
}

HWY_INLINE void write(std::byte* data, DType dtype, int64_t i, V low, V high, bool streams) {
  const Floats d;
  if (dtype == float32) {
    put(d, data + 4 * i, low, streams);
    put(d, data + 4 * (i + float_lanes), high, streams);
  } else if (dtype == bfloat16) {
    const hn::Repartition<std::uint16_t, Floats> halves;
    put(halves, data + 2 * i,
        hn::ConcatOdd(halves, hn::BitCast(halves, round_to_bfloat16(d, high)),
                      hn::BitCast(halves, round_to_bfloat16(d, low))),
        streams);
  } else {
    store_floats<Float16>(d, data + 2 * i, low);
    store_floats<Float16>(d, data + 2 * (i + float_lanes), high);
  }
}

template <Opcode op>
void run(const Slot& out, const Slot* inputs, int64_t count, bool streams) {
  const Reader first(inputs[0]);
  const Reader second(inputs[operand_count(op) - 1]);
  std::byte* const data = out.data;
  const DType dtype = out.dtype;
  for (int64_t i = 0; i < count; i += 2 * float_lanes) {
    V a[2];
    V b[2] = {splat(0), splat(0)};
    first.read(i, a[0], a[1]);
    if constexpr (operand_count(op) > 1) second.read(i, b[0], b[1]);
    write(data, dtype, i, evaluate<op>(a[0], b[0]), evaluate<op>(a[1], b[1]), streams);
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
