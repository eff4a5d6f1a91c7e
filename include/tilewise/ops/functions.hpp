#pragma once

// Elementwise functions and activations. docs/numerics.md gives their errors.

#include <tilewise/value.hpp>

#include <string_view>

namespace tilewise {

/// The square root.
/// @python method inplace
Tensor sqrt(const Tensor& input, const Out& out = std::nullopt);

/// `1 / sqrt(input)`.
/// @python method inplace
Tensor rsqrt(const Tensor& input, const Out& out = std::nullopt);

/// e to the power of the input.
/// @python method inplace
Tensor exp(const Tensor& input, const Out& out = std::nullopt);

/// 2 to the power of the input.
/// @python method inplace
Tensor exp2(const Tensor& input, const Out& out = std::nullopt);

/// `exp(input) - 1`, accurate near 0.
/// @python method inplace
Tensor expm1(const Tensor& input, const Out& out = std::nullopt);

/// The natural logarithm.
/// @python method inplace
Tensor log(const Tensor& input, const Out& out = std::nullopt);

/// The logarithm to base 2.
/// @python method inplace
Tensor log2(const Tensor& input, const Out& out = std::nullopt);

/// The logarithm to base 10.
/// @python method inplace
Tensor log10(const Tensor& input, const Out& out = std::nullopt);

/// `log(1 + input)`, accurate near 0.
/// @python method inplace
Tensor log1p(const Tensor& input, const Out& out = std::nullopt);

/// The sine.
/// @python method inplace
Tensor sin(const Tensor& input, const Out& out = std::nullopt);

/// The cosine.
/// @python method inplace
Tensor cos(const Tensor& input, const Out& out = std::nullopt);

/// The tangent.
/// @python method inplace
Tensor tan(const Tensor& input, const Out& out = std::nullopt);

/// The inverse sine.
/// @python method inplace
Tensor asin(const Tensor& input, const Out& out = std::nullopt);

/// The inverse cosine.
/// @python method inplace
Tensor acos(const Tensor& input, const Out& out = std::nullopt);

/// The inverse tangent.
/// @python method inplace
Tensor atan(const Tensor& input, const Out& out = std::nullopt);

/// The hyperbolic sine.
/// @python method inplace
Tensor sinh(const Tensor& input, const Out& out = std::nullopt);

/// The hyperbolic cosine.
/// @python method inplace
Tensor cosh(const Tensor& input, const Out& out = std::nullopt);

/// The hyperbolic tangent.
/// @python method inplace
Tensor tanh(const Tensor& input, const Out& out = std::nullopt);

/// The error function.
/// @python method inplace
Tensor erf(const Tensor& input, const Out& out = std::nullopt);

/// `1 / (1 + exp(-input))`.
/// @python method inplace
Tensor sigmoid(const Tensor& input, const Out& out = std::nullopt);

/// `maximum(input, 0)`.
/// @python method inplace
Tensor relu(const Tensor& input, const Out& out = std::nullopt);

/// The angle of the point with y = `input` and x = `other`.
/// @python method inplace
Tensor atan2(const Value& input, const Value& other, const Out& out = std::nullopt);

/// `input * sigmoid(input)`.
/// @python function
Tensor silu(const Tensor& input, const Out& out = std::nullopt);

/// The input times its normal probability. `approximate` is "none" or "tanh".
/// @python function
Tensor gelu(const Tensor& input, std::string_view approximate = "none",
            const Out& out = std::nullopt);

/// The input, times `negative_slope` where it is negative.
/// @python function
Tensor leaky_relu(const Tensor& input, double negative_slope = 0.01, const Out& out = std::nullopt);

/// The input where it is positive, else `alpha * expm1(input)`.
/// @python function
Tensor elu(const Tensor& input, double alpha = 1.0, const Out& out = std::nullopt);

/// `log1p(exp(beta * input)) / beta`, or the input where `beta * input > threshold`.
/// @python function
Tensor softplus(const Tensor& input, double beta = 1.0, double threshold = 20.0,
                const Out& out = std::nullopt);

/// `input * tanh(softplus(input))`.
/// @python function
Tensor mish(const Tensor& input, const Out& out = std::nullopt);

/// `clamp(input, min_val, max_val)`.
/// @python function
Tensor hardtanh(const Tensor& input, const Scalar& min_val = -1, const Scalar& max_val = 1,
                const Out& out = std::nullopt);

/// `clamp(input + 3, 0, 6) / 6`.
/// @python function
Tensor hardsigmoid(const Tensor& input, const Out& out = std::nullopt);

/// `input * hardsigmoid(input)`.
/// @python function
Tensor hardswish(const Tensor& input, const Out& out = std::nullopt);

/// 0 where `abs(input) <= lambd`, else the input.
/// @python method
Tensor hardshrink(const Tensor& input, double lambd = 0.5, const Out& out = std::nullopt);

/// The input moved towards 0 by `lambd`, but not past it. `lambd` is finite and not negative.
/// @python function
Tensor softshrink(const Tensor& input, double lambd = 0.5, const Out& out = std::nullopt);

}  // namespace tilewise
