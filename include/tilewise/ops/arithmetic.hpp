#pragma once

// Elementwise arithmetic, with PyTorch's broadcasting and type promotion. Integers wrap round.

#include <tilewise/value.hpp>

#include <string_view>

namespace tilewise {

/// `input + alpha * other`.
/// @python method inplace operator=add
Tensor add(const Value& input, const Value& other, const Scalar& alpha = 1,
           const Out& out = std::nullopt);

/// `input - alpha * other`.
/// @python method inplace operator=sub
Tensor sub(const Value& input, const Value& other, const Scalar& alpha = 1,
           const Out& out = std::nullopt);

/// `input * other`.
/// @python method inplace operator=mul
Tensor mul(const Value& input, const Value& other, const Out& out = std::nullopt);

/// `input / other`, as floats unless `rounding_mode` is "trunc" or "floor".
/// @python method inplace operator=truediv
Tensor div(const Value& input, const Value& other,
           std::optional<std::string_view> rounding_mode = std::nullopt,
           const Out& out = std::nullopt);

/// The quotient, rounded down. An integer divisor of 0 is an error.
/// @python method inplace operator=floordiv
Tensor floor_divide(const Value& input, const Value& other, const Out& out = std::nullopt);

/// What `floor_divide` leaves, with the divisor's sign.
/// @python method inplace operator=mod
Tensor remainder(const Value& input, const Value& other, const Out& out = std::nullopt);

/// What truncating division leaves, with the dividend's sign.
/// @python method inplace
Tensor fmod(const Value& input, const Value& other, const Out& out = std::nullopt);

/// `input` to the power of `exponent`.
/// @python method inplace operator=pow
Tensor pow(const Value& input, const Value& exponent, const Out& out = std::nullopt);

/// The larger of each pair, or NaN if either is.
/// @python method
Tensor maximum(const Value& input, const Value& other, const Out& out = std::nullopt);

/// The smaller of each pair, or NaN if either is.
/// @python method
Tensor minimum(const Value& input, const Value& other, const Out& out = std::nullopt);

/// `-input`.
/// @python method inplace operator=neg
Tensor neg(const Tensor& input, const Out& out = std::nullopt);

/// The absolute value.
/// @python method inplace operator=abs
Tensor abs(const Tensor& input, const Out& out = std::nullopt);

/// -1, 0 or 1, and 0 for NaN.
/// @python method inplace
Tensor sign(const Tensor& input, const Out& out = std::nullopt);

/// `input * input`.
/// @python method inplace
Tensor square(const Tensor& input, const Out& out = std::nullopt);

/// `1 / input`.
/// @python method inplace
Tensor reciprocal(const Tensor& input, const Out& out = std::nullopt);

/// Rounds down.
/// @python method inplace
Tensor floor(const Tensor& input, const Out& out = std::nullopt);

/// Rounds up.
/// @python method inplace
Tensor ceil(const Tensor& input, const Out& out = std::nullopt);

/// Rounds to the nearest whole number, and halves to the even one.
/// @python method inplace
Tensor round(const Tensor& input, const Out& out = std::nullopt);

/// Rounds towards zero.
/// @python method inplace
Tensor trunc(const Tensor& input, const Out& out = std::nullopt);

/// `input - trunc(input)`.
/// @python method inplace
Tensor frac(const Tensor& input, const Out& out = std::nullopt);

/// Limits the values. At least one bound must be given; `max` wins if they cross.
/// @python method inplace
Tensor clamp(const Tensor& input, const std::optional<Value>& min = std::nullopt,
             const std::optional<Value>& max = std::nullopt, const Out& out = std::nullopt);

/// `input + weight * (end - input)`.
/// @python method inplace
Tensor lerp(const Tensor& input, const Tensor& end, const Value& weight,
            const Out& out = std::nullopt);

/// `input + value * tensor1 * tensor2`.
/// @python method inplace
Tensor addcmul(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const Scalar& value = 1, const Out& out = std::nullopt);

/// `input + value * tensor1 / tensor2`.
/// @python method inplace
Tensor addcdiv(const Tensor& input, const Tensor& tensor1, const Tensor& tensor2,
               const Scalar& value = 1, const Out& out = std::nullopt);

}  // namespace tilewise
