#include <tilewise/tilewise.hpp>

#include "ops/support.hpp"

#include <cmath>

namespace tilewise {
namespace {

constexpr std::string_view op = "scaled_dot_product_attention";
constexpr double infinity = std::numeric_limits<double>::infinity();

/// All tensors have the same leading dims. It takes a few queries at a time, so that the scores
/// stay linear in the length.
const Op attention_op(
    "attention",
    +[](const Tensor& output, const Tensor& query, const Tensor& key, const Tensor& value,
        const OptionalTensor& mask, bool causal, double scale, double dropout) {
      constexpr int64_t block = 32;
      const Options wide(compute_type(query.dtype()), Layout::row_major());
      const auto product = [&](const Tensor& a, const Tensor& b) {
        Ints sizes = a.shape().sizes();
        sizes.back() = b.shape()[-1];
        Tensor result = empty(sizes, wide);
        primitives::matmul(result, a, b, {});
        return result;
      };
      for (int64_t first = 0; first < query.shape()[-2]; first += block) {
        const auto some = [&](const Tensor& rows) {
          return rows[{ellipsis, Slice{first, first + block}, Slice{}}];
        };
        Tensor scores = product(some(query), transpose(key, -2, -1)) * scale;
        if (mask)
          scores =
              mask->dtype() == bool_ ? where(some(*mask), scores, -infinity) : scores + some(*mask);
        if (causal) {
          const Tensor future =
              triu(ones({scores.shape()[-2], scores.shape()[-1]}, bool_), first + 1);
          masked_fill(scores, future, -infinity, scores);
        }
        Tensor weights = masked_fill(softmax(scores, -1), eq(amax(scores, -1, true), -infinity), 0);
        if (dropout > 0) weights = where(rand_like(weights) < dropout, 0, weights / (1 - dropout));
        some(output).copy_(product(weights.to(wide), value));
      }
    });

Ints leading_sizes(const Tensor& tensor) {
  return {tensor.shape().begin(), tensor.shape().end() - 2};
}

Ints with_matrix(Ints sizes, int64_t rows, int64_t columns) {
  sizes.push_back(rows);
  sizes.push_back(columns);
  return sizes;
}

/// The query heads for each key head.
int64_t group_size(const Tensor& query, const Tensor& key, const Tensor& value) {
  if (std::min({query.ndim(), key.ndim(), value.ndim()}) < 3 ||
      key.shape()[-3] != value.shape()[-3] || key.shape()[-3] == 0 ||
      query.shape()[-3] % key.shape()[-3] != 0) {
    fail(op,
         "with enable_gqa, the heads (dim -3) of key {} and value {} must be equal, and divide "
         "those of query {}",
         text(key.shape()), text(value.shape()), text(query.shape()));
  }
  return query.shape()[-3] / key.shape()[-3];
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const OptionalTensor& attn_mask, double dropout_p,
                                    bool is_causal, std::optional<double> scale, bool enable_gqa) {
  require_float(op, query.dtype());
  if (key.dtype() != query.dtype() || value.dtype() != query.dtype()) {
    fail<TypeError>(op, "query, key and value must have one dtype, not {}, {} and {}",
                    name(query.dtype()), name(key.dtype()), name(value.dtype()));
  }
  if (std::min({query.ndim(), key.ndim(), value.ndim()}) < 2 ||
      query.shape()[-1] != key.shape()[-1] || key.shape()[-2] != value.shape()[-2]) {
    fail(op, "the shapes must be (*, L, E), (*, S, E) and (*, S, Ev), not {}, {} and {}",
         text(query.shape()), text(key.shape()), text(value.shape()));
  }
  if (!(dropout_p >= 0 && dropout_p <= 1))
    fail(op, "dropout_p must be from 0 to 1, not {}", dropout_p);
  const int64_t group = enable_gqa ? group_size(query, key, value) : 1;

  Ints batch = leading_sizes(query);
  for (const Tensor& tensor : {key, value}) {
    Ints sizes = leading_sizes(tensor);
    if (enable_gqa) sizes.back() *= group;
    batch = broadcast_sizes(op, batch, sizes);
  }
  const int64_t queries = query.shape()[-2];
  const Ints score_sizes = with_matrix(batch, queries, key.shape()[-2]);
  if (attn_mask && is_integer(attn_mask->dtype())) {
    fail<TypeError>(op, "attn_mask must be bool or floating-point, not {}",
                    name(attn_mask->dtype()));
  }
  if (attn_mask && !broadcasts_to(attn_mask->shape().sizes(), score_sizes)) {
    fail(op, "attn_mask of shape {} does not broadcast to the scores {}", text(attn_mask->shape()),
         text(score_sizes));
  }
  Tensor output = new_like(op, query, with_matrix(batch, queries, value.shape()[-1]));
  if (output.numel() == 0 || key.shape()[-2] == 0) return output.fill_(0);

  // A group of query heads becomes a dim of its own, over which its key head is broadcast.
  const auto grouped = [&](const Tensor& heads) {
    return group > 1 ? unflatten(heads, -3, {-1, group}) : heads;
  };
  const Tensor results = grouped(output);
  const auto spread = [&](const Tensor& x) {
    return expand(x, with_matrix(leading_sizes(results), -1, -1));
  };
  const auto shared = [&](const Tensor& heads) {
    return spread(group > 1 ? unsqueeze(heads, -3) : heads);
  };
  const OptionalTensor mask =
      attn_mask ? OptionalTensor(grouped(expand(*attn_mask, score_sizes))) : std::nullopt;
  const double usual_scale =
      1 / std::sqrt(static_cast<double>(std::max<int64_t>(query.shape()[-1], 1)));
  attention_op(results, spread(grouped(query)), shared(key), shared(value), mask, is_causal,
               scale.value_or(usual_scale), dropout_p);
  return output;
}

}  // namespace tilewise
