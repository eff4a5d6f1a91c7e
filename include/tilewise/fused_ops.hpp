#pragma once

// The arguments of ops that have a default, and that a backend will want to fuse.

#include <tilewise/primitives.hpp>
#include <tilewise/value.hpp>

namespace tilewise::fused {

/// For the op "attention". All tensors have the same leading dims.
struct Attention {
  Tensor output;
  /// If there will be a backward pass: row-major (*, queries, 2), for each query's largest score
  /// and its sum of exp(score - largest). That is 0 for a query with no key.
  OptionalTensor stats;
  Tensor query;
  Tensor key;
  Tensor value;
  OptionalTensor mask;
  bool causal;
  double scale;
  primitives::Series dropout;

  /// Where the numbers for a query's keys start in the dropout series.
  int64_t dropout_index(int64_t head, int64_t row) const {
    return (head * query.shape()[-2] + row) * ((key.shape()[-2] + 127) / 128 * 128);
  }
  /// What the weights that are not dropped are multiplied by.
  double dropout_gain() const { return dropout.rate < 1 ? 1 / (1 - dropout.rate) : 0; }
};

/// For the op "attention_backward", which fills all but `output`.
struct AttentionGradients {
  Tensor output;
  Tensor query;
  Tensor key;
  Tensor value;
  /// Zeros of the mask's own shape, to be added to.
  OptionalTensor mask;
};

/// For the ops "layer_norm_backward" and "group_norm_backward", which fill all but `output`.
struct NormGradients {
  Tensor output;
  /// New, with the input's dtype.
  Tensor input;
  bool wants_input;
  /// Row-major, in float32 or wider.
  OptionalTensor weight;
  OptionalTensor bias;
};

/// For the op "update": one step of an optimizer on one parameter. `master` and the averages are
/// float32 or wider.
struct Update {
  Tensor parameter;
  Tensor grad;
  /// For a parameter of 16 bits. An element that does not round to the parameter's is reset to it.
  OptionalTensor master;
  /// A running sum of the gradient, and for Adam one of its square.
  OptionalTensor first;
  OptionalTensor second;
  /// For AMSGrad: the largest `second` so far, which then takes its place in the step.
  OptionalTensor largest_second;

  double coupled_decay = 0;  ///< gradient += this * weight
  double shrink = 1;         ///< weight *= this
  double first_keep = 0;     ///< first = this * first + first_gain * gradient
  double first_gain = 1;
  double second_keep = 0;  ///< second = this * second + (1 - this) * gradient^2
  double root_gain = 1;    ///< the step is divided by this * sqrt(second) + eps
  double eps = 0;
  double first_rate = 0;  ///< weight -= this * first + grad_rate * gradient
  double grad_rate = 0;
};

}  // namespace tilewise::fused
