#pragma once

// What each opcode does to one element. Every backend shares this, except where it has a vector
// form of a float32 function.

#include <tilewise/program.hpp>

#include "core/cast.hpp"

#include <cmath>
#include <numbers>
#include <utility>

namespace tilewise::scalar {

/// Whether `opcode` exists for the compute type `T`.
template <class T>
constexpr bool supports(Opcode opcode) {
  using enum Opcode;
  const bool logic = opcode == bitwise_not || (opcode >= bitwise_and && opcode <= bitwise_xor);
  if (opcode == constant) return false;
  if (std::is_same_v<T, bool>) return logic || opcode == identity || opcode >= eq;
  if (std::is_integral_v<T>) return opcode < floor || opcode > atan2;
  return !logic && opcode != shift_left && opcode != shift_right;
}

/// The functions are evaluated in float64, so a float32 result is within an ulp.
template <Opcode op>
TILEWISE_PORTABLE_CALL double function(double x, double y) {
  using enum Opcode;
  if constexpr (op == rsqrt) return 1 / std::sqrt(x);
  if constexpr (op == exp) return std::exp(x);
  if constexpr (op == exp2) return std::exp2(x);
  if constexpr (op == expm1) return std::expm1(x);
  if constexpr (op == log) return std::log(x);
  if constexpr (op == log2) return std::log2(x);
  if constexpr (op == log10) return std::log10(x);
  if constexpr (op == log1p) return std::log1p(x);
  if constexpr (op == sin) return std::sin(x);
  if constexpr (op == cos) return std::cos(x);
  if constexpr (op == tan) return std::tan(x);
  if constexpr (op == tanh) return std::tanh(x);
  if constexpr (op == erf) return std::erf(x);
  if constexpr (op == sigmoid) return 1 / (1 + std::exp(-x));
  if constexpr (op == silu) return x / (1 + std::exp(-x));
  if constexpr (op == gelu) return x * (std::erfc(-x / std::numbers::sqrt2) / 2);
  if constexpr (op == gelu_slope) {
    const double density = std::exp(-x * x / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    return std::erfc(-x / std::numbers::sqrt2) / 2 + x * density;
  }
  if constexpr (op == gelu_tanh || op == gelu_tanh_slope) {
    const double slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    const double sum = 1 + std::exp(-slope * (x + 0.044715 * x * x * x));
    if (op == gelu_tanh) return x / sum;
    return (1 + x * (1 - 1 / sum) * slope * (1 + 3 * 0.044715 * x * x)) / sum;
  }
  if constexpr (op == atan2) return std::atan2(x, y);
  return std::pow(x, y);
}

template <Opcode op, std::floating_point T>
[[gnu::always_inline]] TILEWISE_PORTABLE inline T arithmetic(T a, T b) {
  using enum Opcode;
  if constexpr (op == neg) return -a;
  if constexpr (op == abs) return std::abs(a);
  if constexpr (op == floor) return std::floor(a);
  if constexpr (op == ceil) return std::ceil(a);
  if constexpr (op == round) return std::nearbyint(a);
  if constexpr (op == trunc) return std::trunc(a);
  if constexpr (op == sqrt) return std::sqrt(a);
  if constexpr (op == add) return a + b;
  if constexpr (op == sub) return a - b;
  if constexpr (op == mul) return a * b;
  if constexpr (op == div) return a / b;
  if constexpr (op == trunc_divide) return std::trunc(a / b);
  if constexpr (op == fmod) return std::fmod(a, b);
  if constexpr (op == remainder || op == floor_divide) {
    const T left = std::fmod(a, b);
    const bool crosses = left != 0 && (left < 0) != (b < 0);
    if (op == remainder) return crosses ? left + b : left;
    if (b == 0) return a / b;
    // The quotient is whole but for rounding. Unlike floor(a / b), it agrees with the remainder.
    const T quotient = std::round((a - left) / b) - (crosses ? 1 : 0);
    return quotient == 0 ? std::copysign(T{0}, a / b) : quotient;
  }
  return static_cast<T>(function<op>(a, b));
}

/// Never undefined: results wrap, and a divisor of 0, which the ops refuse, gives 0.
template <Opcode op, std::integral T>
[[gnu::always_inline]] TILEWISE_PORTABLE inline T arithmetic(T a, T b) {
  using enum Opcode;
  using Bits = std::make_unsigned_t<T>;
  constexpr Bits width = 8 * sizeof(T);
  const auto x = static_cast<Bits>(a);
  const auto y = static_cast<Bits>(b);
  const bool a_negative = std::cmp_less(a, 0);
  const bool b_negative = std::cmp_less(b, 0);
  if constexpr (op == neg) return static_cast<T>(-x);
  if constexpr (op == abs) return static_cast<T>(a_negative ? -x : x);
  if constexpr (op == add) return static_cast<T>(x + y);
  if constexpr (op == sub) return static_cast<T>(x - y);
  if constexpr (op == mul) return static_cast<T>(x * y);
  if constexpr (op == shift_left) return static_cast<T>(y < width ? x << y : 0);
  if constexpr (op == shift_right) return y < width ? a >> y : -static_cast<T>(a_negative);
  if constexpr (op == pow) {
    if (b_negative && a != 1 && a != static_cast<T>(-1)) return 0;
    Bits result = 1;
    for (Bits base = x, rest = y; rest != 0; base *= base, rest >>= 1)
      result *= (rest & 1) != 0 ? base : 1;
    return static_cast<T>(result);
  }
  // With no branch, and by way of float64 where that is exact, a loop of these is vectorised.
  const bool by_minus_one = b_negative && b == static_cast<T>(-1);
  const T divisor = b == 0 || by_minus_one ? 1 : b;
  const T whole = sizeof(T) <= 4
                      ? static_cast<T>(static_cast<double>(a) / static_cast<double>(divisor))
                      : a / divisor;
  const T left = a - whole * divisor;
  const bool crosses =
      (op == floor_divide || op == remainder) & (left != 0) & (a_negative != b_negative);
  if (op == remainder || op == fmod) return left + (crosses ? b : 0);
  const T quotient = by_minus_one ? static_cast<T>(-x) : whole - (crosses ? 1 : 0);
  return b == 0 ? 0 : quotient;
}

/// Runs one opcode on elements in memory: operands of the compute type `T`, and a result of `T` or
/// bool. `i` is the index in each.
template <Opcode op, class T>
[[gnu::always_inline]] TILEWISE_PORTABLE inline void apply(std::byte* out, const std::byte* first,
                                                           const std::byte* second,
                                                           const std::byte* third, std::int64_t i) {
  using enum Opcode;
  const auto at = [i](const std::byte* operand) { return load<T>(operand + i * sizeof(T)); };
  const auto give = [&](auto result) { store(out + i * sizeof(result), result); };
  if constexpr (op == where) {
    const T chosen = at(second);
    const T other = at(third);
    give(load<bool>(first + i) ? chosen : other);
  } else {
    const T a = at(first);
    const T b = operand_count(op) > 1 ? at(second) : a;
    if constexpr (op == identity) {
      give(a);
    } else if constexpr (op == eq || op == ne) {
      give((a == b) == (op == eq));
    } else if constexpr (op == lt || op == le) {
      give(op == lt ? a < b : a <= b);
    } else if constexpr (op == relu) {
      give(std::max(a, T{0}));
    } else if constexpr (op == maximum || op == minimum) {
      give((op == maximum ? b > a : b < a) || is_nan(b) ? b : a);
    } else if constexpr (op == bitwise_not) {
      give(static_cast<T>(a ^ static_cast<T>(-1)));
    } else if constexpr (op == bitwise_and || op == bitwise_or) {
      give(static_cast<T>(op == bitwise_and ? a & b : a | b));
    } else if constexpr (op == bitwise_xor) {
      give(static_cast<T>(a ^ b));
    } else {
      give(arithmetic<op>(a, b));
    }
  }
}

/// The dtype that `apply` writes.
constexpr DType applied_type(const Instruction& instruction) {
  return is_comparison(instruction.opcode) ? bool_ : instruction.compute;
}

/// `Make::function<op, T>()` for an opcode and a compute type, or null if they do not go together.
template <class Make>
auto function_for(Opcode opcode, DType compute) {
  using Function = decltype(Make::template function<Opcode::identity, bool>());
  return visit_dtype(compute, [&]<class T>() -> Function {
    if constexpr (compute_type(dtype_of<T>()) == dtype_of<T>() || std::is_same_v<T, bool>) {
      static constexpr auto table = []<int... index>(std::integer_sequence<int, index...>) {
        constexpr auto entry = []<Opcode op>() -> Function {
          if constexpr (supports<T>(op)) return Make::template function<op, T>();
          return nullptr;
        };
        return std::array{entry.template operator()<static_cast<Opcode>(index)>()...};
      }(std::make_integer_sequence<int, opcode_count>());
      return table[static_cast<int>(opcode)];
    }
    return nullptr;
  });
}

}  // namespace tilewise::scalar
