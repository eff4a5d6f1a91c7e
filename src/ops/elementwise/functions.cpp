#include <tilewise/ops/arithmetic.hpp>
#include <tilewise/ops/functions.hpp>

#include "core/cast.hpp"
#include "ops/elementwise.hpp"

namespace tilewise {
namespace {

/// `sqrt(1 - x * x)`, without the cancellation near 1.
Expr cathetus(const Expr& x) { return ((1 - x) * (1 + x)).apply(Opcode::sqrt); }

/// `exp(x) / 2`, which is finite a little longer than `exp(x)` is.
Expr half_exp(const Expr& x) {
  const Expr root = (x * 0.5).apply(Opcode::exp);
  return root * 0.5 * root;
}

Expr log1p_exp(const Expr& x) { return x.apply(Opcode::exp).apply(Opcode::log1p); }

}  // namespace

Tensor sqrt(const Tensor& input, const Out& out) {
  return elementwise("sqrt", as_floats, {input}, out, instruction<Opcode::sqrt>);
}

Tensor rsqrt(const Tensor& input, const Out& out) {
  return elementwise("rsqrt", as_floats, {input}, out, instruction<Opcode::rsqrt>);
}

Tensor exp(const Tensor& input, const Out& out) {
  return elementwise("exp", as_floats, {input}, out, instruction<Opcode::exp>);
}

Tensor exp2(const Tensor& input, const Out& out) {
  return elementwise("exp2", as_floats, {input}, out, instruction<Opcode::exp2>);
}

Tensor expm1(const Tensor& input, const Out& out) {
  return elementwise("expm1", as_floats, {input}, out, instruction<Opcode::expm1>);
}

Tensor log(const Tensor& input, const Out& out) {
  return elementwise("log", as_floats, {input}, out, instruction<Opcode::log>);
}

Tensor log2(const Tensor& input, const Out& out) {
  return elementwise("log2", as_floats, {input}, out, instruction<Opcode::log2>);
}

Tensor log10(const Tensor& input, const Out& out) {
  return elementwise("log10", as_floats, {input}, out, instruction<Opcode::log10>);
}

Tensor log1p(const Tensor& input, const Out& out) {
  return elementwise("log1p", as_floats, {input}, out, instruction<Opcode::log1p>);
}

Tensor sin(const Tensor& input, const Out& out) {
  return elementwise("sin", as_floats, {input}, out, instruction<Opcode::sin>);
}

Tensor cos(const Tensor& input, const Out& out) {
  return elementwise("cos", as_floats, {input}, out, instruction<Opcode::cos>);
}

Tensor tan(const Tensor& input, const Out& out) {
  return elementwise("tan", as_floats, {input}, out, instruction<Opcode::tan>);
}

Tensor tanh(const Tensor& input, const Out& out) {
  return elementwise("tanh", as_floats, {input}, out, instruction<Opcode::tanh>);
}

Tensor erf(const Tensor& input, const Out& out) {
  return elementwise("erf", as_floats, {input}, out, instruction<Opcode::erf>);
}

Tensor sigmoid(const Tensor& input, const Out& out) {
  return elementwise("sigmoid", as_floats, {input}, out, instruction<Opcode::sigmoid>);
}

Tensor asin(const Tensor& input, const Out& out) {
  return elementwise("asin", as_floats, {input}, out,
                     [](const Expr& x) { return x.apply(Opcode::atan2, cathetus(x)); });
}

Tensor acos(const Tensor& input, const Out& out) {
  return elementwise("acos", as_floats, {input}, out,
                     [](const Expr& x) { return cathetus(x).apply(Opcode::atan2, x); });
}

Tensor atan(const Tensor& input, const Out& out) {
  return elementwise("atan", as_floats, {input}, out,
                     [](const Expr& x) { return x.apply(Opcode::atan2, 1); });
}

Tensor sinh(const Tensor& input, const Out& out) {
  return elementwise("sinh", as_floats, {input}, out, [](const Expr& x) {
    const Expr size = x.apply(Opcode::abs);
    const Expr less_one = size.apply(Opcode::expm1);
    const Expr result =
        choose(size < 20, (less_one + less_one / (less_one + 1)) * 0.5, half_exp(size));
    return choose(x < 0, -result, choose(x > 0, result, x));
  });
}

Tensor cosh(const Tensor& input, const Out& out) {
  return elementwise("cosh", as_floats, {input}, out, [](const Expr& x) {
    const Expr half = half_exp(x.apply(Opcode::abs));
    return half + 0.25 / half;
  });
}

Tensor atan2(const Value& input, const Value& other, const Out& out) {
  return elementwise("atan2", as_floats, {input, other}, out, instruction<Opcode::atan2>);
}

Tensor relu(const Tensor& input, const Out& out) {
  return elementwise("relu", on_numbers, {input}, out, instruction<Opcode::relu>);
}

Tensor silu(const Tensor& input, const Out& out) {
  return elementwise("silu", on_floats, {input}, out, instruction<Opcode::silu>);
}

Tensor gelu(const Tensor& input, std::string_view approximate, const Out& out) {
  if (approximate != "none" && approximate != "tanh")
    fail("gelu", "approximate must be 'none' or 'tanh', not '{}'", approximate);
  return elementwise("gelu", on_floats, {input}, out, [&](const Expr& x) {
    return x.apply(approximate == "tanh" ? Opcode::gelu_tanh : Opcode::gelu);
  });
}

Tensor leaky_relu(const Tensor& input, double negative_slope, const Out& out) {
  return elementwise("leaky_relu", on_floats, {input}, out,
                     [&](const Expr& x) { return choose(x > 0, x, x * negative_slope); });
}

Tensor elu(const Tensor& input, double alpha, const Out& out) {
  return elementwise("elu", on_floats, {input}, out, [&](const Expr& x) {
    return choose(x > 0, x, x.apply(Opcode::expm1) * alpha);
  });
}

Tensor softplus(const Tensor& input, double beta, double threshold, const Out& out) {
  return elementwise("softplus", on_floats, {input}, out, [&](const Expr& x) {
    const Expr scaled = x * beta;
    return choose(scaled > threshold, x, log1p_exp(scaled) / beta);
  });
}

Tensor hardtanh(const Tensor& input, const Scalar& min_val, const Scalar& max_val, const Out& out) {
  if (min_val.as<double>() > max_val.as<double>()) {
    fail("hardtanh", "min_val {} is above max_val {}", text(min_val), text(max_val));
  }
  const auto bound = [&](const Scalar& value) -> Scalar {
    if (is_floating_point(input.dtype()) || !value.is_floating_point()) return value;
    return saturate<int64_t>(value.as<double>());
  };
  return clamp(input, bound(min_val), bound(max_val), out);
}

Tensor mish(const Tensor& input, const Out& out) {
  return elementwise("mish", on_floats, {input}, out,
                     [](const Expr& x) { return x * log1p_exp(x).apply(Opcode::tanh); });
}

Tensor hardsigmoid(const Tensor& input, const Out& out) {
  return elementwise("hardsigmoid", on_floats, {input}, out,
                     [](const Expr& x) { return clamped(x + 3, 0, 6) / 6; });
}

Tensor hardswish(const Tensor& input, const Out& out) {
  return elementwise("hardswish", on_floats, {input}, out,
                     [](const Expr& x) { return x * clamped(x + 3, 0, 6) / 6; });
}

}  // namespace tilewise
