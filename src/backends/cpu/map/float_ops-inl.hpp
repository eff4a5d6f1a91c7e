// What an opcode does to a vector of float32, and how vectors are read from slots and written to
// them.

#if defined(TILEWISE_FLOAT_OPS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_FLOAT_OPS_INL
#undef TILEWISE_FLOAT_OPS_INL
#else
#define TILEWISE_FLOAT_OPS_INL
#endif

#include "backends/cpu/map/kernels.hpp"
#include "backends/cpu/math-inl.hpp"
#include "backends/scalar_ops.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE::floats {

using V = FloatVec;

using Group = math::Pack<V>;

template <Opcode op>
HWY_NOINLINE V lane_by_lane(V a, V b) {
  float lanes[2][float_lanes];
  store_vector(Floats(), lanes[0], a);
  store_vector(Floats(), lanes[1], b);
  for (int i = 0; i < float_lanes; ++i)
    lanes[0][i] = scalar::arithmetic<op>(lanes[0][i], lanes[1][i]);
  return load_vector(Floats(), lanes[0]);
}

constexpr bool needs_remainder(Opcode op) {
  return op == Opcode::fmod || op == Opcode::remainder || op == Opcode::floor_divide;
}

/// With a small quotient, one fused multiply-add gives the exact remainder.
template <Opcode op>
HWY_INLINE V divide_whole(V a, V b) {
  const V size = hn::Abs(b);
  const V times = hn::Trunc(hn::Abs(a) / size);
  if (!hn::AllTrue(Floats(), hn::And(times < splat(0x1p21F), size < splat(math::infinity))))
    return lane_by_lane<op>(a, b);
  const V rest = hn::NegMulAdd(times, size, hn::Abs(a));
  const V left = hn::CopySign(rest + hn::IfThenElseZero(rest < splat(0), size), a);
  if constexpr (op == Opcode::fmod) return left;
  const auto crosses = hn::And(left != splat(0), hn::Xor(left < splat(0), b < splat(0)));
  if constexpr (op == Opcode::remainder) return hn::IfThenElse(crosses, left + b, left);
  return hn::CopySign(hn::Round((a - left) / b) - hn::IfThenElseZero(crosses, splat(1)),
                      hn::Xor(a, b));
}

template <Opcode op>
HWY_INLINE auto holds(V a, V b) {
  using enum Opcode;
  const auto is_true = [](V x) TILEWISE_LAMBDA { return hn::Not(x == splat(0)); };
  if constexpr (op == eq) return a == b;
  if constexpr (op == ne) return hn::Not(a == b);
  if constexpr (op == lt) return a < b;
  if constexpr (op == le) return a <= b;
  if constexpr (op == bitwise_not) return a == splat(0);
  if constexpr (op == bitwise_and) return hn::And(is_true(a), is_true(b));
  if constexpr (op == bitwise_or) return hn::Or(is_true(a), is_true(b));
  return hn::Xor(is_true(a), is_true(b));
}

template <Opcode op>
HWY_INLINE V evaluate_part(V a, V b) {
  using enum Opcode;
  if constexpr (gives_mask(op)) return hn::IfThenElseZero(holds<op>(a, b), splat(1));
  if constexpr (needs_remainder(op)) return divide_whole<op>(a, b);
  if constexpr (op == trunc_divide) return hn::Trunc(a / b);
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

inline constexpr int group = math::pack_size;

/// The branches on the dtype cost little beside a group's work, and save a pass for each cast.
template <bool Bools>
class Reader {
 public:
  explicit HWY_INLINE Reader(const Slot& slot)
      : data_(slot.data), dtype_(slot.is_single ? single : slot.dtype) {
    if (slot.is_single)
      value_ = Bools && slot.dtype == bool_ ? load<bool>(data_) : load<float>(data_);
  }

  HWY_INLINE void read(int64_t first, V (&values)[group]) const {
    if (dtype_ == float32) {
      read_as<float>(first, values);
    } else if (dtype_ == bfloat16) {
      read_as<BFloat16>(first, values);
    } else if (dtype_ == float16) {
      read_as<Float16>(first, values);
    } else if (Bools && dtype_ == bool_) {
      unrolled<group>([&](int i) TILEWISE_LAMBDA {
        const auto bytes =
            load_vector(hn::Rebind<std::uint8_t, Floats>(), data_ + first + i * float_lanes);
        values[i] =
            hn::Min(hn::ConvertTo(Floats(), hn::PromoteTo(math::Ints32(), bytes)), splat(1));
      });
    } else {
      unrolled<group>([&](int i) TILEWISE_LAMBDA { values[i] = splat(value_); });
    }
  }

 private:
  static constexpr DType single = int8;

  template <class T>
  HWY_INLINE void read_as(int64_t first, V (&values)[group]) const {
    unrolled<group>([&](int i) TILEWISE_LAMBDA {
      values[i] = load_floats<T>(Floats(), data_ + (first + i * float_lanes) * sizeof(T));
    });
  }

  const std::byte* data_;
  DType dtype_;
  float value_ = 0;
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

HWY_INLINE void write_bools(std::byte* to, const V (&values)[group]) {
  const hn::Rebind<std::uint8_t, Floats> bytes;
  const hn::RebindToUnsigned<Floats> words;
  unrolled<group>([&](int i) TILEWISE_LAMBDA {
    const auto ones =
        hn::IfThenZeroElse(hn::RebindMask(words, values[i] == splat(0)), hn::Set(words, 1));
    store_vector(bytes, to + i * float_lanes, hn::TruncateTo(bytes, ones));
  });
}

template <bool Bools>
HWY_INLINE void write(std::byte* data, DType dtype, int64_t first, const V (&values)[group],
                      bool streams) {
  if (dtype == float32) {
    write_as<float>(data + 4 * first, values, streams);
  } else if (dtype == bfloat16) {
    write_as<BFloat16>(data + 2 * first, values, streams);
  } else if (Bools && dtype == bool_) {
    write_bools(data + first, values);
  } else {
    write_as<Float16>(data + 2 * first, values, streams);
  }
}

HWY_INLINE V chosen(V condition, V yes, V no) {
  return hn::IfThenElse(condition == splat(0), no, yes);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE::floats
HWY_AFTER_NAMESPACE();

#endif
