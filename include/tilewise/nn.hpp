#pragma once

// Layers, with the parameter names, shapes and initial distributions of PyTorch's.

#include <tilewise/nn/module.hpp>

#include <functional>

namespace tilewise::nn {

/// A module with a `weight`, and perhaps a `bias`.
class Weighted : public Module {
 public:
  Tensor weight() const { return tensor("weight").value(); }
  OptionalTensor bias() const { return tensor("bias"); }
};

class Linear : public Weighted {
 public:
  Linear(int64_t in_features, int64_t out_features, bool bias = true);
  Tensor forward(const Tensor& input) override;
};

/// The result has the layout of the indices.
class Embedding : public Weighted {
 public:
  Embedding(int64_t num_embeddings, int64_t embedding_dim,
            std::optional<int64_t> padding_idx = std::nullopt);
  Tensor forward(const Tensor& input) override;

  std::optional<int64_t> padding_idx;
};

class LayerNorm : public Weighted {
 public:
  explicit LayerNorm(const Ints& normalized_shape, double eps = 1e-5,
                     bool elementwise_affine = true, bool bias = true);
  Tensor forward(const Tensor& input) override;

  Ints normalized_shape;
  double eps;
};

class GroupNorm : public Weighted {
 public:
  GroupNorm(int64_t num_groups, int64_t num_channels, double eps = 1e-5, bool affine = true);
  Tensor forward(const Tensor& input) override;

  int64_t num_groups;
  double eps;
};

class Dropout : public Module {
 public:
  explicit Dropout(double p = 0.5);
  Tensor forward(const Tensor& input) override;

  double p;
};

/// Any function of one tensor as a module, for a `Sequential`.
class Function : public Module {
 public:
  explicit Function(std::function<Tensor(const Tensor&)> function)
      : function_(std::move(function)) {}
  Tensor forward(const Tensor& input) override { return function_(input); }

 private:
  std::function<Tensor(const Tensor&)> function_;
};

struct AttentionOptions {
  /// (batch, keys), and (queries, keys) or (batch * heads, queries, keys). A bool mask is true
  /// where a key is hidden, and a float mask is added to the scores.
  OptionalTensor key_padding_mask;
  OptionalTensor attn_mask;
  bool is_causal = false;
  /// The weights take memory that is quadratic in the length.
  bool need_weights = false;
  bool average_attn_weights = true;
};

struct AttentionLayer {
  /// For the queries, keys and values, one after another, and for the result.
  Tensor in_proj_weight;
  OptionalTensor in_proj_bias;
  Tensor out_proj_weight;
  OptionalTensor out_proj_bias;
  int64_t num_heads;
  double dropout;
  bool batch_first;
};

/// What `MultiheadAttention` computes: the result and, if they are needed, the weights.
std::pair<Tensor, OptionalTensor> multi_head_attention(const AttentionLayer& layer,
                                                       const Tensor& query, const Tensor& key,
                                                       const Tensor& value,
                                                       const AttentionOptions& options);

/// Inputs are (length, batch, width), or with `batch_first` (batch, length, width), or have no
/// batch.
class MultiheadAttention : public Module {
 public:
  MultiheadAttention(int64_t embed_dim, int64_t num_heads, double dropout = 0, bool bias = true,
                     bool batch_first = false);

  /// Self-attention.
  Tensor forward(const Tensor& input) override { return attend(input, input, input).first; }
  /// The result and, if they are needed, the weights.
  std::pair<Tensor, OptionalTensor> attend(const Tensor& query, const Tensor& key,
                                           const Tensor& value,
                                           const AttentionOptions& options = {});

  int64_t num_heads;
  double dropout;
  bool batch_first;
};

}  // namespace tilewise::nn
