#pragma once

// Elementwise comparisons, logic and selection.

#include <tilewise/value.hpp>

namespace tilewise {

/// `input == other`, as bools.
/// @python method inplace operator=eq
Tensor eq(const Value& input, const Value& other, const Out& out = std::nullopt);

/// `input != other`, as bools.
/// @python method inplace operator=ne
Tensor ne(const Value& input, const Value& other, const Out& out = std::nullopt);

/// `input < other`, as bools.
/// @python method inplace operator=lt
Tensor lt(const Value& input, const Value& other, const Out& out = std::nullopt);

/// `input <= other`, as bools.
/// @python method inplace operator=le
Tensor le(const Value& input, const Value& other, const Out& out = std::nullopt);

/// `input > other`, as bools.
/// @python method inplace operator=gt
Tensor gt(const Value& input, const Value& other, const Out& out = std::nullopt);

/// `input >= other`, as bools.
/// @python method inplace operator=ge
Tensor ge(const Value& input, const Value& other, const Out& out = std::nullopt);

/// Whether each element is NaN.
/// @python method
Tensor isnan(const Tensor& input, const Out& out = std::nullopt);

/// Whether each element is infinite.
/// @python method
Tensor isinf(const Tensor& input, const Out& out = std::nullopt);

/// Whether each element is neither infinite nor NaN.
/// @python method
Tensor isfinite(const Tensor& input, const Out& out = std::nullopt);

/// Whether both are not zero.
/// @python method inplace
Tensor logical_and(const Value& input, const Value& other, const Out& out = std::nullopt);

/// Whether either is not zero.
/// @python method inplace
Tensor logical_or(const Value& input, const Value& other, const Out& out = std::nullopt);

/// Whether exactly one is not zero.
/// @python method inplace
Tensor logical_xor(const Value& input, const Value& other, const Out& out = std::nullopt);

/// Whether each element is zero.
/// @python method inplace
Tensor logical_not(const Tensor& input, const Out& out = std::nullopt);

/// `input & other`, for integers and bools.
/// @python method inplace operator=and
Tensor bitwise_and(const Value& input, const Value& other, const Out& out = std::nullopt);

/// `input | other`, for integers and bools.
/// @python method inplace operator=or
Tensor bitwise_or(const Value& input, const Value& other, const Out& out = std::nullopt);

/// `input ^ other`, for integers and bools.
/// @python method inplace operator=xor
Tensor bitwise_xor(const Value& input, const Value& other, const Out& out = std::nullopt);

/// `~input`, for integers and bools.
/// @python method inplace operator=invert
Tensor bitwise_not(const Tensor& input, const Out& out = std::nullopt);

/// `input << other`. A count that is negative or too large gives 0.
/// @python method inplace operator=lshift
Tensor bitwise_left_shift(const Value& input, const Value& other, const Out& out = std::nullopt);

/// `input >> other`, keeping the sign.
/// @python method inplace operator=rshift
Tensor bitwise_right_shift(const Value& input, const Value& other, const Out& out = std::nullopt);

/// `input` where the bool `condition` is true, else `other`.
/// @python function
Tensor where(const Tensor& condition, const Value& input, const Value& other,
             const Out& out = std::nullopt);

/// `value` where the bool `mask` is true, else the input.
/// @python method inplace
Tensor masked_fill(const Tensor& input, const Tensor& mask, const Value& value,
                   const Out& out = std::nullopt);

/// Replaces NaN and the infinities, those by default with the largest finite values.
/// @python method inplace
Tensor nan_to_num(const Tensor& input, double nan = 0.0,
                  std::optional<double> posinf = std::nullopt,
                  std::optional<double> neginf = std::nullopt, const Out& out = std::nullopt);

/// Zeros what lies above the `diagonal`th diagonal of each matrix.
/// @python method inplace
Tensor tril(const Tensor& input, int64_t diagonal = 0, const Out& out = std::nullopt);

/// Zeros what lies below the `diagonal`th diagonal of each matrix.
/// @python method inplace
Tensor triu(const Tensor& input, int64_t diagonal = 0, const Out& out = std::nullopt);

}  // namespace tilewise
