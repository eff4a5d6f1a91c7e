#include <tilewise/nn.hpp>

#include "core/check.hpp"
#include "nn/initial.hpp"

#include <cmath>

namespace tilewise::nn {
namespace {

constexpr std::string_view op = "MultiheadAttention";
constexpr double infinity = std::numeric_limits<double>::infinity();

/// The sum of both masks, to be added to scores of shape (batch, heads, queries, keys).
OptionalTensor merged_masks(const AttentionOptions& options, const Shape& scores, DType dtype) {
  const auto additive = [&](const Tensor& mask) {
    if (is_integer(mask.dtype()))
      fail<TypeError>(op, "a mask must be bool or floating-point, not {}", name(mask.dtype()));
    const Tensor plain = mask.to(Layout::row_major());
    return (mask.dtype() == bool_ ? where(plain, -infinity, 0) : plain).to(dtype);
  };
  OptionalTensor merged;
  if (const auto& mask = options.attn_mask) {
    if (mask->shape() != Shape{scores[2], scores[3]} &&
        mask->shape() != Shape{scores[0] * scores[1], scores[2], scores[3]}) {
      fail(op, "attn_mask must have shape [{0}, {1}] or [{2}, {0}, {1}], not {3}", scores[2],
           scores[3], scores[0] * scores[1], text(mask->shape()));
    }
    merged = mask->ndim() == 2 ? additive(*mask) : reshape(additive(*mask), scores.sizes());
  }
  if (const auto& mask = options.key_padding_mask) {
    if (mask->shape() != Shape{scores[0], scores[3]} &&
        (scores[0] != 1 || mask->shape() != Shape{scores[3]})) {
      fail(op, "key_padding_mask must have shape [{}, {}], not {}", scores[0], scores[3],
           text(mask->shape()));
    }
    const Tensor by_key = reshape(additive(*mask), {scores[0], 1, 1, scores[3]});
    merged = merged ? *merged + by_key : by_key;
  }
  return merged;
}

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t num_heads, double dropout,
                                       bool bias, bool batch_first)
    : num_heads(num_heads), dropout(dropout), batch_first(batch_first) {
  if (embed_dim <= 0 || num_heads <= 0 || embed_dim % num_heads != 0)
    fail(op, "{} heads do not divide a width of {}", num_heads, embed_dim);
  require_probability(op, dropout);
  const int64_t packed = checked_mul(op, 3, embed_dim);
  register_parameter("in_proj_weight",
                     uniform({packed, embed_dim}, std::sqrt(1.5 / static_cast<double>(embed_dim))));
  const auto out_proj = add<Linear>("out_proj", embed_dim, embed_dim, bias);
  if (!bias) return;
  register_parameter("in_proj_bias", zeros({packed}));
  out_proj->bias()->detach().fill_(0);
}

std::pair<Tensor, OptionalTensor> MultiheadAttention::attend(const Tensor& query, const Tensor& key,
                                                             const Tensor& value,
                                                             const AttentionOptions& options) {
  const std::shared_ptr<Module> out_proj = child("out_proj");
  return multi_head_attention(
      {tensor("in_proj_weight").value(), tensor("in_proj_bias"), out_proj->tensor("weight").value(),
       out_proj->tensor("bias"), num_heads, training() ? dropout : 0, batch_first},
      query, key, value, options);
}

std::pair<Tensor, OptionalTensor> multi_head_attention(const AttentionLayer& layer,
                                                       const Tensor& query, const Tensor& key,
                                                       const Tensor& value,
                                                       const AttentionOptions& options) {
  const Tensor& weight = layer.in_proj_weight;
  const OptionalTensor& bias = layer.in_proj_bias;
  const int64_t num_heads = layer.num_heads;
  if (weight.ndim() != 2 || num_heads <= 0)
    fail(op, "a weight of shape {} does not have {} heads", text(weight.shape()), num_heads);
  const int64_t width = weight.shape()[1];
  const int rank = query.ndim();
  const int batch_dim = layer.batch_first ? 0 : 1;
  if (rank < 2 || rank > 3 || key.ndim() != rank || key.shape() != value.shape() ||
      query.shape()[-1] != width || key.shape()[-1] != width ||
      (rank == 3 && query.shape()[batch_dim] != key.shape()[batch_dim])) {
    fail(op,
         "query, key and value must have 2 or 3 dims, one batch size and a width of {}, not shapes "
         "{}, {} and {}",
         width, text(query.shape()), text(key.shape()), text(value.shape()));
  }
  const auto batched = [&](const Tensor& x) {
    return rank == 2 ? unsqueeze(x, 0) : transpose(x, 0, batch_dim);
  };
  const auto part = [&](const Tensor& x, int64_t index) {
    const auto third = [&](const Tensor& packed) {
      return narrow(packed, 0, index * width, width);
    };
    return linear(batched(x), third(weight), bias ? OptionalTensor(third(*bias)) : std::nullopt);
  };
  Tensors heads = query.is(key) && key.is(value)
                      ? chunk(linear(batched(query), weight, bias), 3, -1)
                      : Tensors{part(query, 0), part(key, 1), part(value, 2)};
  for (Tensor& x : heads) x = transpose(unflatten(x, -1, {num_heads, width / num_heads}), 1, 2);
  const Shape sizes{heads[0].shape()[0], num_heads, heads[0].shape()[2], heads[1].shape()[2]};
  const OptionalTensor mask = merged_masks(options, sizes, query.dtype());
  const double rate = layer.dropout;

  OptionalTensor weights;
  if (options.need_weights) {
    Tensor scores = matmul(heads[0] / std::sqrt(static_cast<double>(heads[0].shape()[-1])),
                           transpose(heads[1], -2, -1));
    if (mask) scores = scores + *mask;
    if (options.is_causal)
      scores = masked_fill(scores, triu(ones({sizes[2], sizes[3]}, {bool_, scores.device()}), 1),
                           -infinity);
    weights = tilewise::dropout(softmax(scores, -1), rate);
  }
  const Tensor attended = weights ? matmul(*weights, heads[2])
                                  : scaled_dot_product_attention(heads[0], heads[1], heads[2], mask,
                                                                 rate, options.is_causal);
  const Tensor output =
      linear(flatten(transpose(attended, 1, 2), 2), layer.out_proj_weight, layer.out_proj_bias);
  if (weights && options.average_attn_weights) weights = mean(*weights, 1);
  if (weights && rank == 2) weights = squeeze(*weights, 0);
  return {rank == 2 ? squeeze(output, 0) : transpose(output, 0, batch_dim), weights};
}

}  // namespace tilewise::nn
