// Float32 functions on vectors. scripts/fit_polynomials.py gives the coefficients.
// The templates take a vector or a `Pack`.

#if defined(TILEWISE_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_MATH_INL
#undef TILEWISE_MATH_INL
#else
#define TILEWISE_MATH_INL
#endif

#include "backends/cpu/pack-inl.hpp"

#include <cmath>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE::math {

using V = FloatVec;
using Ints32 = hn::RebindToSigned<Floats>;
using Doubles = hn::ScalableTag<double>;
using DoubleVec = hn::Vec<Doubles>;

inline constexpr float infinity = std::numeric_limits<float>::infinity();
inline constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

/// Horner's rule on every `Step`th coefficient from `First`.
template <std::size_t First, std::size_t Step, class X, class T, std::size_t N>
HWY_INLINE auto horner(const X& x, const std::array<T, N>& coefficients) {
  const auto lowest = hn::Set(hn::ScalableTag<T>(), coefficients[First]);
  if constexpr (First + Step >= N) {
    return lowest;
  } else {
    return mul_add(horner<First + Step, Step>(x, coefficients), x, lowest);
  }
}

/// The higher terms go as two chains in x^2, which halves the wait. The lowest two, which decide
/// the rounding error, keep to Horner's rule.
template <class X, class T, class... Higher>
HWY_INLINE X polynomial(const X& x, T lowest, Higher... higher) {
  const std::array<T, 1 + sizeof...(higher)> coefficients{lowest, higher...};
  if constexpr (sizeof...(higher) < 6) {
    return horner<0, 1>(x, coefficients);
  } else {
    const X square = x * x;
    const X rest =
        mul_add(horner<3, 2>(square, coefficients), x, horner<2, 2>(square, coefficients));
    const hn::ScalableTag<T> d;
    return mul_add(mul_add(rest, x, hn::Set(d, coefficients[1])), x, hn::Set(d, lowest));
  }
}

HWY_INLINE auto bits_of(V x) { return hn::BitCast(Ints32(), x); }
HWY_INLINE V from_bits(hn::Vec<Ints32> bits) { return hn::BitCast(Floats(), bits); }

/// The larger of `x` and a number, or NaN if `x` is. For NaN, x86's maximum gives its second
/// operand, but Arm's gives the number.
template <class T = float, class X>
HWY_INLINE X at_least(X x, std::type_identity_t<T> limit) {
  const auto bound = hn::Set(hn::ScalableTag<T>(), limit);
  return HWY_ARCH_X86 ? larger(bound, x) : choose(x < bound, bound, x);
}
template <class T = float, class X>
HWY_INLINE X at_most(X x, std::type_identity_t<T> limit) {
  const auto bound = hn::Set(hn::ScalableTag<T>(), limit);
  return HWY_ARCH_X86 ? smaller(bound, x) : choose(bound < x, bound, x);
}

// Adding this rounds to a whole number, and leaves that number plus 127 in the low bits.
inline constexpr float rounder = 0x1.8p23F + 127;

/// 2^n from `n + rounder`, for n from -127, which gives 0, to 128, which gives infinity.
template <class X>
HWY_INLINE X power_of_two(X shifted) {
  return by_parts(
      [](V part) TILEWISE_LAMBDA { return from_bits(hn::ShiftLeft<23>(bits_of(part))); }, shifted);
}

/// `x * 2^n` in two steps, so that it may end as a subnormal number or overflow.
template <class X>
HWY_INLINE X scale(X x, X shifted) {
  const X half = mul_add(shifted - splat(rounder), splat(0.5F), splat(rounder));
  return x * power_of_two(half) * power_of_two(shifted - half + splat(rounder));
}

/// exp(x) = 2^n * (1 + excess).
template <class X>
struct Exponential {
  explicit HWY_INLINE Exponential(X x)
      : shifted(mul_add(x, splat(std::numbers::log2e_v<float>), splat(rounder))) {
    const X n = shifted - splat(rounder);
    // The first part of ln 2 is short, so its product is exact also without a fused multiply-add.
    const X r = mul_add(n, splat(2.12194440e-4F), mul_add(n, splat(-0.693359375F), x));
    excess = mul_add(
        polynomial(r, 0.5F, 0.16666543F, 0.0416662822F, 0.00836657743F, 0.00139464365F), r * r, r);
  }
  X shifted;
  X excess;
};

template <class X>
HWY_INLINE X exp(X x) {
  const Exponential e(at_most(at_least(x, -104.5F), 89.F));
  return scale(e.excess + splat(1), e.shifted);
}

/// exp(x) for x up to 88. It is quicker, and results near the smallest normal number become 0.
template <class X>
HWY_INLINE X exp_of_small(X x) {
  const Exponential e(at_least(x, -88.F));
  const X power = power_of_two(e.shifted);
  return mul_add(e.excess, power, power);
}

template <class X>
HWY_INLINE X expm1(X x) {
  const Exponential e(at_most(at_least(x, -20.F), 89.F));
  // Halved, so that 2^128 is never formed.
  const X half = power_of_two(e.shifted - splat(1));
  const X result = mul_add(e.excess, half, half - splat(0.5F)) * splat(2);
  return choose(magnitude(x) < splat(0x1p-25F), x, result);
}

template <class X>
HWY_INLINE X exp2_of_fraction(X r) {
  return polynomial(r, 1.F, 0.693147203F, 0.240226479F, 0.0555033247F, 0.00961843737F,
                    0.00133988749F, 0.000153533606F);
}

template <class X>
HWY_INLINE X exp2(X x) {
  x = at_most(at_least(x, -151.F), 129.F);
  const X shifted = x + splat(rounder);
  return scale(exp2_of_fraction(x - (shifted - splat(rounder))), shifted);
}

/// 2^x for x from -126 to 127.
template <class X>
HWY_INLINE X exp2_of_moderate(X x) {
  const X shifted = x + splat(rounder);
  return exp2_of_fraction(x - (shifted - splat(rounder))) * power_of_two(shifted);
}

/// x = 2^exponent * (1 + fraction), with 1 + fraction from sqrt(1/2) to sqrt(2).
struct Logarithm {
  explicit HWY_INLINE Logarithm(V x) : x(x) {
    const auto subnormal = x < splat(0x1p-126F);
    const auto bits = bits_of(hn::IfThenElse(subnormal, x * splat(0x1p24F), x));
    const auto whole = hn::ShiftRight<23>(bits - bits_of(splat(std::numbers::sqrt2_v<float> / 2)));
    fraction = from_bits(bits - hn::ShiftLeft<23>(whole)) - splat(1);
    exponent = hn::ConvertTo(Floats(), whole) - hn::IfThenElseZero(subnormal, splat(24));
  }
  /// log(1 + fraction) - fraction.
  HWY_INLINE V rest() const {
    return fraction * fraction *
           polynomial(fraction, -0.499999892F, 0.333333083F, -0.250015221F, 0.200030154F,
                      -0.166111489F, 0.141634735F, -0.132088122F, 0.130048076F, -0.0782330507F);
  }
  /// `result`, unless x is 0, negative, infinite or NaN.
  HWY_INLINE V with_special_cases(V result) const {
    result = hn::IfThenElse(x < splat(infinity), result, x);
    result = hn::IfThenElse(x == splat(0), splat(-infinity), result);
    return hn::IfThenElse(x < splat(0), splat(not_a_number), result);
  }
  HWY_INLINE V natural(V correction) const {
    const V small = hn::MulAdd(exponent, splat(-2.12194440e-4F), rest() + correction);
    return with_special_cases(hn::MulAdd(exponent, splat(0.693359375F), fraction + small));
  }
  V x;
  V exponent;
  V fraction;
};

HWY_INLINE V log(V x) { return Logarithm(x).natural(splat(0)); }

HWY_INLINE V log1p(V x) {
  const V sum = x + splat(1);
  // What the sum rounded away, to first order.
  const V result = Logarithm(sum).natural((x - (sum - splat(1))) / sum);
  return hn::IfThenElse(x == splat(0), x, result);
}

HWY_INLINE V log2(V x) {
  const Logarithm parts(x);
  const V factor = splat(std::numbers::log2e_v<float>);
  return parts.with_special_cases(hn::MulAdd(parts.fraction, factor, parts.rest() * factor) +
                                  parts.exponent);
}

HWY_INLINE V log10(V x) {
  const Logarithm parts(x);
  const V factor = splat(std::numbers::log10e_v<float>);
  const V small = hn::MulAdd(parts.exponent, splat(2.48745664e-4F), parts.rest() * factor);
  return parts.with_special_cases(
      hn::MulAdd(parts.exponent, splat(0.30078125F), hn::MulAdd(parts.fraction, factor, small)));
}

template <class X>
HWY_INLINE X tanh(X x) {
  const X size = magnitude(x);
  const X s = x * x;
  const X near = mul_add(
      polynomial(s, -0.333332819F, 0.133314422F, -0.0537397122F, 0.0206390788F, -0.00570497841F),
      s * size, size);
  const X grown = exp2_of_moderate(at_most(size, 10.F) * splat(2 * std::numbers::log2e_v<float>));
  const X far = splat(1) - splat(2) / (grown + splat(1));
  return with_sign_of(choose(size < splat(0.625F), near, far), x);
}

/// `numerator / (1 + exp(-x))`.
template <class Numerator, class X>
HWY_INLINE X logistic(Numerator numerator, X x) {
  // At 2^128 the power is infinite, and so is the sum.
  const Exponential e(at_most(at_least(splat(0) - x, -87.F), 88.8F));
  return numerator / mul_add(e.excess + splat(1), power_of_two(e.shifted), splat(1));
}

template <class X>
HWY_INLINE X erf(X x) {
  const X size = at_most(magnitude(x), 4.F);
  const X near = mul_add(polynomial(x * x, 0.128379155F, -0.376125324F, 0.112822299F,
                                    -0.0267819564F, 0.00501622774F, -0.00061112892F),
                         size, size);
  const X far = splat(1) - exp2_of_moderate(polynomial(size, -0.000256059969F, -1.62699875F,
                                                       -0.919082859F, -0.150094266F, 0.0321390863F,
                                                       -0.00440832161F, 0.000284474391F));
  return with_sign_of(choose(size < splat(0.9F), near, far), x);
}

/// The normal distribution's probability of less than `x`.
template <class X>
HWY_INLINE X normal_probability(X x) {
  const X size = magnitude(x);
  const X tail =
      or_zero(size < splat(6),
              exp2_of_moderate(polynomial(size, -0.999999707F, -1.15111936F, -0.459097022F,
                                          -0.0528180728F, 0.00750649564F, -0.000458295106F,
                                          -6.05790023e-05F, 1.44564311e-05F, -8.7265594e-07F)));
  return choose(x < splat(0), tail, splat(1) - tail);
}

template <class X>
HWY_INLINE X gelu(X x) {
  return x * normal_probability(x);
}

template <class X>
HWY_INLINE X gelu_slope(X x) {
  // The density as a power of 2, which is 0 from 2^-127 down.
  const X exponent = mul_add(x * x, splat(-std::numbers::log2e_v<float> / 2), splat(-1.32574806F));
  return mul_add(x, exp2_of_moderate(at_least(exponent, -127.F)), normal_probability(x));
}

inline constexpr double gelu_gain = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

template <class X>
HWY_INLINE X gelu_logit(X x) {
  return x * polynomial(x * x, float{gelu_gain}, float{gelu_gain * 0.044715});
}

template <class X>
HWY_INLINE X gelu_tanh(X x) {
  return logistic(x, gelu_logit(x));
}

template <class X>
HWY_INLINE X gelu_tanh_slope(X x) {
  const X share = logistic(splat(1), gelu_logit(x));
  const X rise = polynomial(x * x, float{gelu_gain}, float{gelu_gain * 3 * 0.044715});
  return mul_add(x * share * (splat(1) - share), rise, share);
}

/// `function` on both halves of the operands, in float64.
template <class Function, class... Vectors>
HWY_INLINE V in_float64(const Function& function, Vectors... operands) {
  const hn::Half<Floats> half;
  const auto low =
      hn::DemoteTo(half, function(hn::PromoteTo(Doubles(), hn::LowerHalf(half, operands))...));
  const auto high =
      hn::DemoteTo(half, function(hn::PromoteTo(Doubles(), hn::UpperHalf(half, operands))...));
  return hn::Combine(Floats(), high, low);
}

HWY_INLINE DoubleVec wide(double value) { return hn::Set(Doubles(), value); }

/// The sine and cosine of an angle below `largest`.
struct Turn {
  static constexpr float largest = 1e5F;

  explicit HWY_INLINE Turn(V x) {
    const V shifted = hn::MulAdd(x, splat(2 * std::numbers::inv_pi_v<float>), splat(0x1.8p23F));
    quarter = bits_of(shifted);
    const V r = in_float64(
        [](DoubleVec angle, DoubleVec n) TILEWISE_LAMBDA {
          // pi / 2, as 33 bits and the rest.
          return angle - n * wide(0x1.921FB544p0) - n * wide(0x1.0B4611A626331p-34);
        },
        x, shifted - splat(0x1.8p23F));
    const V s = r * r;
    sine = hn::CopySign(
        hn::MulAdd(polynomial(s, -0.166666546F, 0.00833216075F, -0.000195152821F), s * r, r), r);
    cosine = polynomial(s, 1.F, -0.5F, 0.0416666233F, -0.00138867638F, 2.43904497e-05F);
  }
  /// The sine of the angle plus `quarters` of a turn.
  HWY_INLINE V sin(int quarters = 0) const {
    const auto total = quarter + hn::Set(Ints32(), quarters);
    const auto odd = hn::RebindMask(Floats(), hn::TestBit(total, hn::Set(Ints32(), 1)));
    const V sign = hn::And(from_bits(hn::ShiftLeft<30>(total)), splat(-0.F));
    return hn::Xor(hn::IfThenElse(odd, cosine, sine), sign);
  }
  hn::Vec<Ints32> quarter;
  V sine;
  V cosine;
};

/// `result`, with the C library's `function` for the angles that are too large for `Turn`.
HWY_INLINE V with_large_angles(V x, V result, double (*function)(double)) {
  if (HWY_LIKELY(hn::AllFalse(Floats(), hn::Abs(x) > splat(Turn::largest)))) return result;
  HWY_ALIGN float lanes[float_lanes];
  hn::Store(x, Floats(), lanes);
  for (float& lane : lanes) lane = static_cast<float>(function(lane));
  return hn::IfThenElse(hn::Abs(x) > splat(Turn::largest), hn::Load(Floats(), lanes), result);
}

HWY_INLINE V sin(V x) { return with_large_angles(x, Turn(x).sin(), std::sin); }
HWY_INLINE V cos(V x) { return with_large_angles(x, Turn(x).sin(1), std::cos); }
HWY_INLINE V tan(V x) {
  const Turn turn(x);
  return with_large_angles(x, turn.sin() / turn.sin(1), std::tan);
}

HWY_INLINE auto has_sign(V x) { return hn::RebindMask(Floats(), bits_of(x) < hn::Zero(Ints32())); }

HWY_INLINE V atan2(V y, V x) {
  constexpr float pi = std::numbers::pi_v<float>;
  const V rise = hn::Abs(y);
  const V run = hn::Abs(x);
  const auto steep = rise > run;
  V t = hn::IfThenElse(steep, run, rise) / hn::IfThenElse(steep, rise, run);
  // Two zeros lie on the x axis, and two infinities on a diagonal.
  t = hn::IfThenElse(rise == run, hn::IfThenZeroElse(rise == splat(0), splat(1)), t);
  const V s = t * t;
  V angle = hn::MulAdd(polynomial(s, -0.333331527F, 0.199937725F, -0.142110524F, 0.106659931F,
                                  -0.0755218932F, 0.0432115637F, -0.0163677442F, 0.00292064612F),
                       s * t, t);
  angle = hn::IfThenElse(steep, splat(pi / 2) - angle, angle);
  return hn::CopySign(hn::IfThenElse(has_sign(x), splat(pi) - angle, angle), y);
}

/// 2^(y * (exponent + log2(1 + fraction))). In float32, y would magnify the logarithm's error.
HWY_INLINE DoubleVec wide_power(DoubleVec y, DoubleVec exponent, DoubleVec fraction) {
  const DoubleVec z = fraction / (fraction + wide(2));
  const DoubleVec atanh =
      z * polynomial(z * z, 1., 1. / 3, 1. / 5, 1. / 7, 1. / 9, 1. / 11, 1. / 13);
  DoubleVec power = y * hn::MulAdd(atanh, wide(2 * std::numbers::log2e), exponent);
  power = at_most<double>(at_least<double>(power, -200), 200);
  const DoubleVec shifted = power + wide(0x1.8p52 + 1023);
  const DoubleVec r = (power - (shifted - wide(0x1.8p52 + 1023))) * wide(std::numbers::ln2);
  const hn::RebindToSigned<Doubles> integers;
  return polynomial(r, 1., 1., 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320) *
         hn::BitCast(Doubles(), hn::ShiftLeft<52>(hn::BitCast(integers, shifted)));
}

HWY_INLINE V pow(V x, V y) {
  const V size = hn::Abs(x);
  const Logarithm parts(size);
  V result = in_float64([](DoubleVec a, DoubleVec b, DoubleVec c)
                            TILEWISE_LAMBDA { return wide_power(a, b, c); },
                        y, parts.with_special_cases(parts.exponent), parts.fraction);
  const auto whole = hn::Trunc(y) == y;
  const auto odd = hn::AndNot(hn::Trunc(y * splat(0.5F)) == y * splat(0.5F), whole);
  result = hn::IfThenElse(hn::And(size == splat(1), whole), splat(1), result);
  result = hn::IfThenElse(odd, hn::CopySignToAbs(result, x), result);
  const auto complex = hn::AndNot(whole, hn::And(x<splat(0), x> splat(-infinity)));
  result = hn::IfThenElse(complex, splat(not_a_number), result);
  return hn::IfThenElse(hn::Or(x == splat(1), y == splat(0)), splat(1), result);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
