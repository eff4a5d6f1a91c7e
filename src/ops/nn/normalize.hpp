#pragma once

// What the norms' defaults share.

#include <tilewise/fused_ops.hpp>

#include "ops/reductions/reduce.hpp"

namespace tilewise {

void check_parameters(std::string_view op, const Tensor& input, const Ints& sizes,
                      const OptionalTensor& weight, const OptionalTensor& bias);

/// A weight or bias, row-major and of `sizes`, or else `value`.
Tensor or_constant(const OptionalTensor& tensor, int value, const Ints& sizes);

/// The mean and the biased variance over `dims`, in float64, with the dims kept.
std::array<Tensor, 2> moments(std::string_view op, const Tensor& input, const Ints& dims);

/// Overwrites `variance`.
Tensor inverse_deviation(const Tensor& variance, double eps);

/// The mean comes as float64, and is subtracted in two parts so that none of its digits is lost.
Tensor normalize(const Tensor& output, const Tensor& input, const Tensor& mean, const Tensor& rstd,
                 const Tensor& weight, const Tensor& bias);

/// Room for those gradients of the input, weight and bias that are `wanted`. `input_grad` is new,
/// and the other two have `sizes`.
fused::NormGradients norm_gradients(const Tensor& grad, const Tensor& input_grad, const Ints& sizes,
                                    const std::array<bool, 3>& wanted);

}  // namespace tilewise
