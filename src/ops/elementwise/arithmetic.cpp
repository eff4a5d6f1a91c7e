#include <tilewise/ops/arithmetic.hpp>
#include <tilewise/ops/reductions.hpp>

#include "ops/elementwise.hpp"

namespace tilewise {
namespace {

template <Opcode opcode>
Tensor add_scaled(std::string_view op, const Typing& typing, const Value& input, const Value& other,
                  const Scalar& alpha, const Out& out) {
  if (alpha.as<double>() == 1 && !alpha.is_floating_point())
    return elementwise(op, typing, {input, other}, out, instruction<opcode>);
  return elementwise(op, typing, {input, other}, out, [&](const Expr& a, const Expr& b) {
    if (alpha.is_floating_point() && !a.is_float()) {
      fail<TypeError>(op, "alpha must be an integer for integer tensors, not {}", text(alpha));
    }
    return a.apply(opcode, b * alpha);
  });
}

template <Opcode opcode>
Tensor divide(std::string_view op, const Value& input, const Value& other, const Out& out) {
  return elementwise(op, on_numbers, {input, other}, out, [&](const Expr& a, const Expr& b) {
    const Tensor* const divisor = other.tensor();
    if (!a.is_float() && !(divisor != nullptr ? all(*divisor).item() : other.scalar()).as<bool>()) {
      fail(op, "an integer divisor is 0");
    }
    return a.apply(opcode, b);
  });
}

/// Integers are whole already.
template <Opcode opcode>
Tensor to_whole(std::string_view op, const Tensor& input, const Out& out) {
  return elementwise(op, on_numbers, {input}, out,
                     [](const Expr& x) { return x.is_float() ? x.apply(opcode) : x; });
}

/// The powers that PyTorch also computes without `pow`, or none.
std::optional<Expr> simple_power(const Expr& x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (exponent == 0.5) return x.apply(Opcode::sqrt);
  if (exponent == -0.5) return x.apply(Opcode::rsqrt);
  if (exponent == -1) return 1 / x;
  if (exponent == -2) return 1 / (x * x);
  return std::nullopt;
}

}  // namespace

Tensor add(const Value& input, const Value& other, const Scalar& alpha, const Out& out) {
  return add_scaled<Opcode::add>("add", on_anything, input, other, alpha, out);
}

Tensor sub(const Value& input, const Value& other, const Scalar& alpha, const Out& out) {
  return add_scaled<Opcode::sub>("sub", on_numbers, input, other, alpha, out);
}

Tensor mul(const Value& input, const Value& other, const Out& out) {
  return elementwise("mul", on_anything, {input, other}, out, instruction<Opcode::mul>);
}

Tensor div(const Value& input, const Value& other, std::optional<std::string_view> rounding_mode,
           const Out& out) {
  if (!rounding_mode)
    return elementwise("div", as_floats, {input, other}, out, instruction<Opcode::div>);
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
  return elementwise("pow", on_anything, {input, exponent}, out, [&](const Expr& x, const Expr& y) {
    if (exponent.tensor() != nullptr) return x.apply(Opcode::pow, y);
    const auto power = exponent.scalar().as<double>();
    if (!x.is_float() && power < 0)
      fail("pow", "integers have no negative power, such as {}", power);
    const std::optional<Expr> simple = simple_power(x, power);
    return simple ? *simple : x.apply(Opcode::pow, y);
  });
}

Tensor maximum(const Value& input, const Value& other, const Out& out) {
  return elementwise("maximum", selecting, {input, other}, out, instruction<Opcode::maximum>);
}

Tensor minimum(const Value& input, const Value& other, const Out& out) {
  return elementwise("minimum", selecting, {input, other}, out, instruction<Opcode::minimum>);
}

Tensor neg(const Tensor& input, const Out& out) {
  return elementwise("neg", on_numbers, {input}, out, instruction<Opcode::neg>);
}

Tensor abs(const Tensor& input, const Out& out) {
  return elementwise("abs", on_numbers, {input}, out, instruction<Opcode::abs>);
}

Tensor sign(const Tensor& input, const Out& out) {
  return elementwise("sign", on_anything, {input}, out,
                     [](const Expr& x) { return (x > 0) - (x < 0); });
}

Tensor square(const Tensor& input, const Out& out) {
  return elementwise("square", on_numbers, {input}, out, [](const Expr& x) { return x * x; });
}

Tensor reciprocal(const Tensor& input, const Out& out) {
  return elementwise("reciprocal", as_floats, {input}, out, [](const Expr& x) { return 1 / x; });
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
  return elementwise("frac", on_floats, {input}, out,
                     [](const Expr& x) { return x - x.apply(Opcode::trunc); });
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
  if (!max)
    return elementwise("clamp", selecting, {input, within_dtype(*min, true)}, out,
                       instruction<Opcode::maximum>);
  if (!min)
    return elementwise("clamp", selecting, {input, within_dtype(*max, false)}, out,
                       instruction<Opcode::minimum>);
  return elementwise("clamp", selecting,
                     {input, within_dtype(*min, true), within_dtype(*max, false)}, out, clamped);
}

Tensor lerp(const Tensor& input, const Tensor& end, const Value& weight, const Out& out) {
  // From the nearer end, so that weights of 0 and 1 are exact.
  return elementwise("lerp", on_floats, {input, end, weight}, out,
                     [](const Expr& a, const Expr& b, const Expr& w) {
                       const Expr gap = b - a;
                       return choose(w.apply(Opcode::abs) < 0.5, a + w * gap, b - gap * (1 - w));
                     });
}

Tensor addcmul(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const Scalar& value, const Out& out) {
  return elementwise(
      "addcmul", on_numbers, {input, tensor1, tensor2}, out,
      [&](const Expr& x, const Expr& a, const Expr& b) { return x + a * value * b; });
}

Tensor addcdiv(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const Scalar& value, const Out& out) {
  return elementwise(
      "addcdiv", on_floats, {input, tensor1, tensor2}, out,
      [&](const Expr& x, const Expr& a, const Expr& b) { return x + a * value / b; });
}

}  // namespace tilewise
