#include <tilewise/ops/arithmetic.hpp>
#include <tilewise/ops/reductions.hpp>

#include "ops/elementwise.hpp"

namespace tilewise {
namespace {

template <Opcode opcode>
Tensor add_scaled(std::string_view op, const Typing& typing, const Value& input, const Value& other,
                  const Scalar& alpha, const Out& out) {
  const bool scales = alpha.as<double>() != 1;
  return elementwise(
      op, typing, {input, other}, out,
      [&](In a, In b) {
        if (alpha.is_floating_point() && !a.is_float()) {
          fail<TypeError>(op, "alpha must be an integer for integer tensors, not {}", text(alpha));
        }
        return a.apply(opcode, scales ? b * alpha : b);
      },
      [&](In g, In, In, In) {
        const Expr scaled = scales ? g * alpha : g;
        return Slopes{g, opcode == Opcode::sub ? -scaled : scaled};
      });
}

template <Opcode opcode>
Tensor divide(std::string_view op, const Value& input, const Value& other, const Out& out) {
  return elementwise(
      op, on_numbers, {input, other}, out,
      [&](In a, In b) {
        const Tensor* const divisor = other.tensor();
        if (!a.is_float() &&
            !(divisor != nullptr ? all(*divisor).item() : other.scalar()).as<bool>()) {
          fail(op, "an integer divisor is 0");
        }
        return a.apply(opcode, b);
      },
      [](In g, In, In a, In b) {
        if (opcode != Opcode::remainder && opcode != Opcode::fmod) return Slopes{};
        return Slopes{
            g,
            -g * a.apply(opcode == Opcode::fmod ? Opcode::trunc_divide : Opcode::floor_divide, b)};
      });
}

/// Integers are whole already.
template <Opcode opcode>
Tensor to_whole(std::string_view op, const Tensor& input, const Out& out) {
  return elementwise(op, on_numbers, {input}, out,
                     [](In x) { return x.is_float() ? x.apply(opcode) : x; });
}

/// The powers that PyTorch also computes without `pow`, or none.
std::optional<Expr> simple_power(In x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (exponent == 0.5) return x.apply(Opcode::sqrt);
  if (exponent == -0.5) return x.apply(Opcode::rsqrt);
  if (exponent == -1) return 1 / x;
  if (exponent == -2) return 1 / (x * x);
  return std::nullopt;
}

/// Equal values share the gradient.
template <Opcode opcode>
Slopes shared_by_extremes(In g, In /*y*/, In a, In b) {
  const Expr share = choose(equal(a, b), g * 0.5, g);
  const Expr to_first = choose(opcode == Opcode::maximum ? a < b : b < a, 0, share);
  return {to_first, choose(opcode == Opcode::maximum ? b < a : a < b, 0, share)};
}

}  // namespace

Tensor add(const Value& input, const Value& other, const Scalar& alpha, const Out& out) {
  return add_scaled<Opcode::add>("add", on_anything, input, other, alpha, out);
}

Tensor sub(const Value& input, const Value& other, const Scalar& alpha, const Out& out) {
  return add_scaled<Opcode::sub>("sub", on_numbers, input, other, alpha, out);
}

Tensor mul(const Value& input, const Value& other, const Out& out) {
  return elementwise("mul", on_anything, {input, other}, out, instruction<Opcode::mul>,
                     [](In g, In, In a, In b) { return Slopes{g * b, g * a}; });
}

Tensor div(const Value& input, const Value& other, std::optional<std::string_view> rounding_mode,
           const Out& out) {
  if (!rounding_mode)
    return elementwise("div", as_floats, {input, other}, out, instruction<Opcode::div>,
                       [](In g, In, In a, In b) { return Slopes{g / b, -g * (a / b / b)}; });
  if (*rounding_mode == "floor") return divide<Opcode::floor_divide>("div", input, other, out);
  if (*rounding_mode == "trunc") return divide<Opcode::trunc_divide>("div", input, other, out);
  fail("div", "rounding_mode must be 'trunc' or 'floor', not '{}'", *rounding_mode);
}

Tensor floor_divide(const Value& input, const Value& other, const Out& out) {
  return divide<Opcode::floor_divide>("floor_divide", input, other, out);
}

Tensor remainder(const Value& input, const Value& other, const Out& out) {
  return divide<Opcode::remainder>("remainder", input, other, out);
}

Tensor fmod(const Value& input, const Value& other, const Out& out) {
  return divide<Opcode::fmod>("fmod", input, other, out);
}

Tensor pow(const Value& input, const Value& exponent, const Out& out) {
  return elementwise(
      "pow", on_anything, {input, exponent}, out,
      [&](In x, In y) {
        if (exponent.tensor() != nullptr) return x.apply(Opcode::pow, y);
        const auto power = exponent.scalar().as<double>();
        if (!x.is_float() && power < 0)
          fail("pow", "integers have no negative power, such as {}", power);
        const std::optional<Expr> simple = simple_power(x, power);
        return simple ? *simple : x.apply(Opcode::pow, y);
      },
      [&](In g, In y, In x, In power) {
        if (exponent.tensor() == nullptr) {
          const auto number = exponent.scalar().as<double>();
          if (number == 0) return Slopes{};
          const std::optional<Expr> simple = simple_power(x, number - 1);
          return Slopes{g * (power * (simple ? *simple : x.apply(Opcode::pow, number - 1)))};
        }
        return Slopes{choose(equal(power, 0), 0, g * (power * x.apply(Opcode::pow, power - 1))),
                      g * choose(equal(x, 0) & (power >= 0), 0, y * x.apply(Opcode::log))};
      });
}

Tensor maximum(const Value& input, const Value& other, const Out& out) {
  return elementwise("maximum", selecting, {input, other}, out, instruction<Opcode::maximum>,
                     shared_by_extremes<Opcode::maximum>);
}

Tensor minimum(const Value& input, const Value& other, const Out& out) {
  return elementwise("minimum", selecting, {input, other}, out, instruction<Opcode::minimum>,
                     shared_by_extremes<Opcode::minimum>);
}

Tensor neg(const Tensor& input, const Out& out) {
  return elementwise("neg", on_numbers, {input}, out, instruction<Opcode::neg>,
                     [](In g, In, In) { return -g; });
}

Tensor abs(const Tensor& input, const Out& out) {
  return elementwise("abs", on_numbers, {input}, out, instruction<Opcode::abs>,
                     [](In g, In, In x) { return g * sign_of(x); });
}

Tensor sign(const Tensor& input, const Out& out) {
  return elementwise("sign", on_anything, {input}, out, sign_of);
}

Tensor square(const Tensor& input, const Out& out) {
  return elementwise(
      "square", on_numbers, {input}, out, [](In x) { return x * x; },
      [](In g, In, In x) { return g * (x + x); });
}

Tensor reciprocal(const Tensor& input, const Out& out) {
  return elementwise(
      "reciprocal", as_floats, {input}, out, [](In x) { return 1 / x; },
      [](In g, In y, In) { return -g * (y * y); });
}

Tensor floor(const Tensor& input, const Out& out) {
  return to_whole<Opcode::floor>("floor", input, out);
}

Tensor ceil(const Tensor& input, const Out& out) {
  return to_whole<Opcode::ceil>("ceil", input, out);
}

Tensor round(const Tensor& input, const Out& out) {
  return to_whole<Opcode::round>("round", input, out);
}

Tensor trunc(const Tensor& input, const Out& out) {
  return to_whole<Opcode::trunc>("trunc", input, out);
}

Tensor frac(const Tensor& input, const Out& out) {
  return elementwise(
      "frac", on_floats, {input}, out, [](In x) { return x - x.apply(Opcode::trunc); },
      [](In g, In, In) { return g; });
}

Tensor clamp(const Tensor& input, const std::optional<Value>& min, const std::optional<Value>& max,
             const Out& out) {
  if (!min && !max) fail("clamp", "at least one of min and max must be given");
  // A bound beyond the far end of an integer dtype limits nothing.
  const auto within_dtype = [&](const Value& bound, bool is_min) -> Value {
    if (bound.tensor() != nullptr || bound.scalar().is_floating_point() ||
        !is_integer(input.dtype()))
      return bound;
    return visit_dtype(input.dtype(), [&]<class T>() -> Value {
      if constexpr (std::is_integral_v<T>) {
        const T limit = is_min ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
        const auto value = bound.scalar().as<long double>();
        if (is_min ? value < limit : value > limit) return limit;
      }
      return bound;
    });
  };
  // As in PyTorch, an element on a bound shares its gradient with a tensor, and loses it to a
  // number.
  const bool shares = (min && min->tensor() != nullptr) || (max && max->tensor() != nullptr);
  const auto one_sided = [&]<Opcode opcode>(const Value& bound) {
    constexpr bool is_min = opcode == Opcode::maximum;
    return elementwise("clamp", selecting, {input, within_dtype(bound, is_min)}, out,
                       instruction<opcode>, [&](In g, In y, In x, In limit) {
                         return shares ? shared_by_extremes<opcode>(g, y, x, limit)
                                       : Slopes{choose(is_min ? x > limit : x < limit, g, 0)};
                       });
  };
  if (!max) return one_sided.operator()<Opcode::maximum>(*min);
  if (!min) return one_sided.operator()<Opcode::minimum>(*max);
  return elementwise(
      "clamp", selecting, {input, within_dtype(*min, true), within_dtype(*max, false)}, out,
      clamped, [&](In g, In y, In x, In low, In high) {
        if (!shares) return Slopes{choose((x > low) & (x < high), g, 0)};
        const Slopes outer =
            shared_by_extremes<Opcode::minimum>(g, y, x.apply(Opcode::maximum, low), high);
        const Slopes inner = shared_by_extremes<Opcode::maximum>(outer[0], y, x, low);
        return Slopes{inner[0], inner[1], outer[1]};
      });
}

Tensor lerp(const Tensor& input, const Tensor& end, const Value& weight, const Out& out) {
  // From the nearer end, so that weights of 0 and 1 are exact.
  return elementwise(
      "lerp", on_floats, {input, end, weight}, out,
      [](In a, In b, In w) {
        const Expr gap = b - a;
        return choose(w.apply(Opcode::abs) < 0.5, a + w * gap, b - gap * (1 - w));
      },
      [](In g, In, In a, In b, In w) { return Slopes{g * (1 - w), g * w, g * (b - a)}; });
}

Tensor addcmul(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const Scalar& value, const Out& out) {
  return elementwise(
      "addcmul", on_numbers, {input, tensor1, tensor2}, out,
      [&](In x, In a, In b) { return x + a * value * b; },
      [&](In g, In, In, In a, In b) { return Slopes{g, g * (b * value), g * (a * value)}; });
}

Tensor addcdiv(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const Scalar& value, const Out& out) {
  return elementwise(
      "addcdiv", on_floats, {input, tensor1, tensor2}, out,
      [&](In x, In a, In b) { return x + a * value / b; },
      [&](In g, In, In, In a, In b) { return Slopes{g, g * value / b, -g * (a * value / b / b)}; });
}

}  // namespace tilewise
