#pragma once

// Norms, softmax, attention, dropout and losses.

#include <tilewise/value.hpp>

#include <string_view>

namespace tilewise {

/// Normalises each of `num_groups` groups of channels of each sample of (N, C, *), then scales and
/// shifts each channel. A channels-last input gives a channels-last result.
/// @python function
Tensor group_norm(const Tensor& input, int64_t num_groups,
                  const OptionalTensor& weight = std::nullopt,
                  const OptionalTensor& bias = std::nullopt, double eps = 1e-5);

/// `group_norm`, then the mean and 1 / deviation of each group, as (N, `num_groups`) in float32 or
/// wider.
/// @python function
Tensors group_norm_with_stats(const Tensor& input, int64_t num_groups,
                              const OptionalTensor& weight = std::nullopt,
                              const OptionalTensor& bias = std::nullopt, double eps = 1e-5);

/// The gradients of `group_norm` for its input, weight and bias, from that of its result and the
/// `mean` and `rstd` of `group_norm_with_stats`. Those that are not asked for are left out.
/// @python function
OptionalTensors group_norm_backward(const Tensor& grad_output, const Tensor& input,
                                    const Tensor& mean, const Tensor& rstd,
                                    const OptionalTensor& weight = std::nullopt,
                                    bool input_grad = true, bool weight_grad = true,
                                    bool bias_grad = true);

/// Normalises over the last dims, whose sizes are `normalized_shape`, then scales and shifts.
/// @python function
Tensor layer_norm(const Tensor& input, const Ints& normalized_shape,
                  const OptionalTensor& weight = std::nullopt,
                  const OptionalTensor& bias = std::nullopt, double eps = 1e-5);

/// `layer_norm`, then the mean and 1 / deviation, with the leading dims and in float32 or wider.
/// @python function
Tensors layer_norm_with_stats(const Tensor& input, const Ints& normalized_shape,
                              const OptionalTensor& weight = std::nullopt,
                              const OptionalTensor& bias = std::nullopt, double eps = 1e-5);

/// The gradients of `layer_norm` for its input, weight and bias, from that of its result and the
/// `mean` and `rstd` of `layer_norm_with_stats`. The last two are in float32 or wider.
/// @python function
Tensors layer_norm_backward(const Tensor& grad_output, const Tensor& input, const Tensor& mean,
                            const Tensor& rstd, const OptionalTensor& weight = std::nullopt);

/// Divides by the root mean square over the last dims, then scales. `eps` is by default the epsilon
/// of float32, or of float64 for that dtype.
/// @python function
Tensor rms_norm(const Tensor& input, const Ints& normalized_shape,
                const OptionalTensor& weight = std::nullopt,
                std::optional<double> eps = std::nullopt);

/// `exp(input)`, scaled to add up to 1 along `dim`.
/// @python method
Tensor softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype = std::nullopt);

/// The logarithm of `softmax`, without underflow.
/// @python method
Tensor log_softmax(const Tensor& input, int64_t dim, std::optional<DType> dtype = std::nullopt);

/// The gradient for the input of `softmax`, or with `logarithm` of `log_softmax`, from its result.
/// @python function
Tensor softmax_backward(const Tensor& grad_output, const Tensor& output, int64_t dim,
                        bool logarithm = false);

/// `softmax(query @ key.mT * scale + attn_mask) @ value`, in memory that is linear in the lengths.
/// A bool mask is true where a key takes part. A query with no key gives zeros.
/// @python function
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const OptionalTensor& attn_mask = std::nullopt,
                                    double dropout_p = 0.0, bool is_causal = false,
                                    std::optional<double> scale = std::nullopt,
                                    bool enable_gqa = false);

/// While `training`, zeros each element with probability `p`, and divides the others by `1 - p`.
/// The choice follows `manual_seed`, and does not depend on the layout, backend or thread count.
/// @python function
Tensor dropout(const Tensor& input, double p = 0.5, bool training = true);

/// The negated log-probability of each `target` class. Classes are dim 1 of (N, C, *), or dim 0 of
/// (C). `reduction` is "mean", "sum" or "none".
/// @python function
Tensor nll_loss(const Tensor& input, const Tensor& target,
                const OptionalTensor& weight = std::nullopt, int64_t ignore_index = -100,
                std::string_view reduction = "mean");

/// `nll_loss` of `log_softmax`. `target` may also be probabilities of the input's shape.
/// @python function
Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const OptionalTensor& weight = std::nullopt, int64_t ignore_index = -100,
                     std::string_view reduction = "mean", double label_smoothing = 0.0);

}  // namespace tilewise
