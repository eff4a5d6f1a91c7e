#include <tilewise/ops/arithmetic.hpp>
#include <tilewise/ops/functions.hpp>

#include "core/cast.hpp"
#include "core/element.hpp"
#include "ops/elementwise.hpp"

#include <cmath>
#include <numbers>

namespace tilewise {
namespace {

/// `sqrt(1 - x * x)`, without the cancellation near 1.
Expr cathetus(In x) { return ((1 - x) * (1 + x)).apply(Opcode::sqrt); }

/// `exp(x) / 2`, which is finite a little longer than `exp(x)` is.
Expr half_exp(In x) {
  const Expr root = (x * 0.5).apply(Opcode::exp);
  return root * 0.5 * root;
}

Expr sinh_of(In x) {
  const Expr size = x.apply(Opcode::abs);
  const Expr less_one = size.apply(Opcode::expm1);
  const Expr result =
      choose(size < 20, (less_one + less_one / (less_one + 1)) * 0.5, half_exp(size));
  return choose(x < 0, -result, choose(x > 0, result, x));
}

Expr cosh_of(In x) {
  const Expr half = half_exp(x.apply(Opcode::abs));
  return half + 0.25 / half;
}

Expr log1p_exp(In x) { return x.apply(Opcode::exp).apply(Opcode::log1p); }

/// `bound` as an element of `input`, so that an element that was set to it is equal to it.
double as_element(std::string_view op, double bound, const Tensor& input) {
  const DType dtype = is_block_float(input.dtype()) ? float32 : input.dtype();
  require_float(op, dtype);
  return decode(encode(op, bound, dtype).bytes.data(), dtype).as<double>();
}

auto shrink_slope(double bound) {
  return [bound](In g, In, In x) { return choose(x.apply(Opcode::abs) > bound, g, 0); };
}

}  // namespace

Tensor sqrt(const Tensor& input, const Out& out) {
  return elementwise("sqrt", as_floats, {input}, out, instruction<Opcode::sqrt>,
                     [](In g, In y, In) { return g / (y + y); });
}

Tensor rsqrt(const Tensor& input, const Out& out) {
  return elementwise("rsqrt", as_floats, {input}, out, instruction<Opcode::rsqrt>,
                     [](In g, In y, In) { return g * -0.5 * (y * y * y); });
}

Tensor exp(const Tensor& input, const Out& out) {
  return elementwise("exp", as_floats, {input}, out, instruction<Opcode::exp>,
                     [](In g, In y, In) { return g * y; });
}

Tensor exp2(const Tensor& input, const Out& out) {
  return elementwise("exp2", as_floats, {input}, out, instruction<Opcode::exp2>,
                     [](In g, In y, In) { return g * y * std::numbers::ln2; });
}

Tensor expm1(const Tensor& input, const Out& out) {
  return elementwise("expm1", as_floats, {input}, out, instruction<Opcode::expm1>,
                     [](In g, In y, In) { return g * (y + 1); });
}

Tensor log(const Tensor& input, const Out& out) {
  return elementwise("log", as_floats, {input}, out, instruction<Opcode::log>,
                     [](In g, In, In x) { return g / x; });
}

Tensor log2(const Tensor& input, const Out& out) {
  return elementwise("log2", as_floats, {input}, out, instruction<Opcode::log2>,
                     [](In g, In, In x) { return g / (x * std::numbers::ln2); });
}

Tensor log10(const Tensor& input, const Out& out) {
  return elementwise("log10", as_floats, {input}, out, instruction<Opcode::log10>,
                     [](In g, In, In x) { return g / (x * std::numbers::ln10); });
}

Tensor log1p(const Tensor& input, const Out& out) {
  return elementwise("log1p", as_floats, {input}, out, instruction<Opcode::log1p>,
                     [](In g, In, In x) { return g / (x + 1); });
}

Tensor sin(const Tensor& input, const Out& out) {
  return elementwise("sin", as_floats, {input}, out, instruction<Opcode::sin>,
                     [](In g, In, In x) { return g * x.apply(Opcode::cos); });
}

Tensor cos(const Tensor& input, const Out& out) {
  return elementwise("cos", as_floats, {input}, out, instruction<Opcode::cos>,
                     [](In g, In, In x) { return -g * x.apply(Opcode::sin); });
}

Tensor tan(const Tensor& input, const Out& out) {
  return elementwise("tan", as_floats, {input}, out, instruction<Opcode::tan>,
                     [](In g, In y, In) { return g * (1 + y * y); });
}

Tensor tanh(const Tensor& input, const Out& out) {
  return elementwise("tanh", as_floats, {input}, out, instruction<Opcode::tanh>,
                     [](In g, In y, In) { return g * (1 - y * y); });
}

Tensor erf(const Tensor& input, const Out& out) {
  return elementwise("erf", as_floats, {input}, out, instruction<Opcode::erf>, [](In g, In, In x) {
    return g * (-x * x).apply(Opcode::exp) * (2 * std::numbers::inv_sqrtpi);
  });
}

Tensor sigmoid(const Tensor& input, const Out& out) {
  return elementwise("sigmoid", as_floats, {input}, out, instruction<Opcode::sigmoid>,
                     [](In g, In y, In) { return g * (1 - y) * y; });
}

Tensor asin(const Tensor& input, const Out& out) {
  return elementwise(
      "asin", as_floats, {input}, out, [](In x) { return x.apply(Opcode::atan2, cathetus(x)); },
      [](In g, In, In x) { return g / cathetus(x); });
}

Tensor acos(const Tensor& input, const Out& out) {
  return elementwise(
      "acos", as_floats, {input}, out, [](In x) { return cathetus(x).apply(Opcode::atan2, x); },
      [](In g, In, In x) { return -g / cathetus(x); });
}

Tensor atan(const Tensor& input, const Out& out) {
  return elementwise(
      "atan", as_floats, {input}, out, [](In x) { return x.apply(Opcode::atan2, 1); },
      [](In g, In, In x) { return g / (x * x + 1); });
}

Tensor sinh(const Tensor& input, const Out& out) {
  return elementwise("sinh", as_floats, {input}, out, sinh_of,
                     [](In g, In, In x) { return g * cosh_of(x); });
}

Tensor cosh(const Tensor& input, const Out& out) {
  return elementwise("cosh", as_floats, {input}, out, cosh_of,
                     [](In g, In, In x) { return g * sinh_of(x); });
}

Tensor atan2(const Value& input, const Value& other, const Out& out) {
  return elementwise("atan2", as_floats, {input, other}, out, instruction<Opcode::atan2>,
                     [](In g, In, In a, In b) {
                       const Expr square = a * a + b * b;
                       const Expr share = choose(equal(square, 0), 0, g / square);
                       return Slopes{share * b, -share * a};
                     });
}

Tensor relu(const Tensor& input, const Out& out) {
  return elementwise("relu", on_numbers, {input}, out, instruction<Opcode::relu>,
                     [](In g, In y, In) { return choose(y <= 0, 0, g); });
}

Tensor silu(const Tensor& input, const Out& out) {
  return elementwise("silu", on_floats, {input}, out, instruction<Opcode::silu>,
                     [](In g, In, In x) {
                       const Expr share = x.apply(Opcode::sigmoid);
                       return g * share * (1 + x * (1 - share));
                     });
}

Tensor gelu(const Tensor& input, std::string_view approximate, const Out& out) {
  if (approximate != "none" && approximate != "tanh")
    fail("gelu", "approximate must be 'none' or 'tanh', not '{}'", approximate);
  return elementwise(
      "gelu", on_floats, {input}, out,
      [&](In x) { return x.apply(approximate == "tanh" ? Opcode::gelu_tanh : Opcode::gelu); },
      [&](In g, In, In x) {
        return g * x.apply(approximate == "tanh" ? Opcode::gelu_tanh_slope : Opcode::gelu_slope);
      });
}

Tensor leaky_relu(const Tensor& input, double negative_slope, const Out& out) {
  return elementwise(
      "leaky_relu", on_floats, {input}, out,
      [&](In x) { return choose(x > 0, x, x * negative_slope); },
      [&](In g, In, In x) { return choose(x > 0, g, g * negative_slope); });
}

Tensor elu(const Tensor& input, double alpha, const Out& out) {
  return elementwise(
      "elu", on_floats, {input}, out,
      [&](In x) { return choose(x > 0, x, x.apply(Opcode::expm1) * alpha); },
      [&](In g, In, In x) { return choose(x > 0, g, g * x.apply(Opcode::exp) * alpha); });
}

Tensor softplus(const Tensor& input, double beta, double threshold, const Out& out) {
  return elementwise(
      "softplus", on_floats, {input}, out,
      [&](In x) {
        const Expr scaled = x * beta;
        return choose(scaled > threshold, x, log1p_exp(scaled) / beta);
      },
      [&](In g, In, In x) {
        const Expr scaled = x * beta;
        return choose(scaled > threshold, g, g * scaled.apply(Opcode::sigmoid));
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
  return elementwise(
      "mish", on_floats, {input}, out, [](In x) { return x * log1p_exp(x).apply(Opcode::tanh); },
      [](In g, In, In x) {
        const Expr gate = log1p_exp(x).apply(Opcode::tanh);
        return g * (gate + x * x.apply(Opcode::sigmoid) * (1 - gate * gate));
      });
}

Tensor hardsigmoid(const Tensor& input, const Out& out) {
  return elementwise(
      "hardsigmoid", on_floats, {input}, out, [](In x) { return clamped(x + 3, 0, 6) / 6; },
      [](In g, In, In x) { return choose(x.apply(Opcode::abs) < 3, g / 6, 0); });
}

Tensor hardswish(const Tensor& input, const Out& out) {
  return elementwise(
      "hardswish", on_floats, {input}, out, [](In x) { return x * clamped(x + 3, 0, 6) / 6; },
      [](In g, In, In x) { return choose(x <= -3, 0, choose(x < 3, g * (x / 3 + 0.5), g)); });
}

Tensor hardshrink(const Tensor& input, double lambd, const Out& out) {
  const double bound = as_element("hardshrink", lambd, input);
  return elementwise(
      "hardshrink", on_floats, {input}, out,
      [&](In x) { return choose(x.apply(Opcode::abs) <= bound, 0, x); }, shrink_slope(bound));
}

Tensor softshrink(const Tensor& input, double lambd, const Out& out) {
  const double bound = as_element("softshrink", lambd, input);
  if (lambd < 0 || !std::isfinite(bound)) {
    fail("softshrink", "lambd must be from 0 to the largest {}, not {}", name(input.dtype()),
         lambd);
  }
  return elementwise(
      "softshrink", on_floats, {input}, out, [&](In x) { return x - clamped(x, -bound, bound); },
      shrink_slope(bound));
}

}  // namespace tilewise
