#include <tilewise/nn.hpp>
#include <tilewise/ops.hpp>

#include "core/check.hpp"
#include "nn/initial.hpp"

#include <cmath>

namespace tilewise::nn {

Linear::Linear(int64_t in_features, int64_t out_features, bool bias) {
  const double bound = in_features > 0 ? 1 / std::sqrt(static_cast<double>(in_features)) : 0;
  register_parameter("weight", uniform({out_features, in_features}, bound));
  if (bias) register_parameter("bias", uniform({out_features}, bound));
}

Tensor Linear::forward(const Tensor& input) { return linear(input, weight(), bias()); }

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim,
                     std::optional<int64_t> padding_idx)
    : padding_idx(padding_idx) {
  const Tensor table = randn({num_embeddings, embedding_dim});
  if (padding_idx) table[resolve_index("Embedding", table.shape(), 0, *padding_idx)] = 0;
  register_parameter("weight", table);
}

Tensor Embedding::forward(const Tensor& input) { return embedding(input, weight(), padding_idx); }

LayerNorm::LayerNorm(const Ints& normalized_shape, double eps, bool elementwise_affine, bool bias)
    : normalized_shape(normalized_shape), eps(eps) {
  if (elementwise_affine) register_parameter("weight", ones(normalized_shape));
  if (elementwise_affine && bias) register_parameter("bias", zeros(normalized_shape));
}

Tensor LayerNorm::forward(const Tensor& input) {
  return layer_norm(input, normalized_shape, tensor("weight"), bias(), eps);
}

GroupNorm::GroupNorm(int64_t num_groups, int64_t num_channels, double eps, bool affine)
    : num_groups(num_groups), eps(eps) {
  if (num_groups <= 0 || num_channels % num_groups != 0)
    fail("GroupNorm", "{} groups do not divide {} channels", num_groups, num_channels);
  if (affine) register_parameter("weight", ones({num_channels}));
  if (affine) register_parameter("bias", zeros({num_channels}));
}

Tensor GroupNorm::forward(const Tensor& input) {
  return group_norm(input, num_groups, tensor("weight"), bias(), eps);
}

Dropout::Dropout(double p) : p(p) { require_probability("Dropout", p); }

Tensor Dropout::forward(const Tensor& input) { return dropout(input, p, training()); }

}  // namespace tilewise::nn
