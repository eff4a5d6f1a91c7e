#include <tilewise/ops.hpp>

#include "ops/block_floats.hpp"
#include "ops/creation/series.hpp"
#include "ops/nn/attention_blocks.hpp"
#include "ops/support.hpp"

#include <cmath>

namespace tilewise {
namespace {

constexpr std::string_view op = "scaled_dot_product_attention";

const Op attention_op("attention", attend_in_blocks);
const Op attention_backward_op("attention_backward", attend_backward_in_blocks);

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

/// A new (*, heads, rows, width). If `like` has the heads side by side in each row, as a split of
/// one matrix does, so has this, and joining them again is a view.
Tensor new_heads(const Tensor& like, int64_t width) {
  const int64_t rows = like.shape()[-2];
  Ints sizes = leading_sizes(like);
  if (like.ndim() > 2 && like.numel() > 0) {
    const Axis& heads = like.view().axes[like.ndim() - 3];
    const Axis& down = like.view().axes[like.ndim() - 2];
    if (heads.extent > 1 && lowest_stride(heads) != 0 &&
        lowest_stride(like.view().axes.back()) == 1 &&
        (heads.stride() < down.stride() || (like.layout().is_tiled() && !like.is_contiguous()))) {
      sizes.pop_back();
      const Tensor joined = new_like(op, like, with_matrix(sizes, rows, heads.extent * width));
      sizes.push_back(rows);
      if (auto view = reshape_view(joined.view(), with_matrix(sizes, heads.extent, width), true)) {
        std::swap(view->axes[like.ndim() - 3], view->axes[like.ndim() - 2]);
        return joined.with_view(*view);
      }
    }
  }
  return new_like(op, like, with_matrix(leading_sizes(like), rows, width));
}

/// All tensors but the mask have the same leading dims.
Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value,
              const OptionalTensor& mask, bool causal, double scale,
              const primitives::Series& dropout) {
  Recorder recorder(op, {query, key, value, or_none(mask)});
  const Ints batch = leading_sizes(query);
  const int64_t queries = query.shape()[-2];
  const Options wide(compute_type(query.dtype()),
                     common_device(op, {query, key, value, or_none(mask)}));
  const auto spread = [&](const OptionalTensor& tensor) -> OptionalTensor {
    if (!tensor) return std::nullopt;
    return tensor->with_view(
        repeated_view(tensor->view(), with_matrix(batch, queries, key.shape()[-2])));
  };
  const fused::Attention call{
      new_heads(query, value.shape()[-1]),
      recorder ? OptionalTensor(empty(with_matrix(batch, queries, 2), wide)) : std::nullopt,
      query,
      key,
      value,
      spread(mask),
      causal,
      scale,
      dropout};
  const bool is_empty = call.output.numel() == 0 || key.shape()[-2] == 0;
  if (is_empty) call.output.fill_(0);
  if (!is_empty) attention_op(call);
  if (!recorder) return call.output;
  fused::Attention saved{recorder.save(call.output),
                         recorder.save(call.stats),
                         recorder.save(query),
                         recorder.save(key),
                         recorder.save(value),
                         spread(recorder.save(mask)),
                         causal,
                         scale,
                         dropout};
  recorder.finish(
      call.output, [=, saved = std::move(saved), mask_shape = mask ? mask->shape() : Shape()](
                       const Tensor& grad, Inputs& inputs) {
        if (is_empty) return;
        const auto like = [](const Tensor& input) { return new_heads(input, input.shape()[-1]); };
        const fused::AttentionGradients grads{
            grad, like(saved.query), like(saved.key), like(saved.value),
            inputs.wanted(3) ? OptionalTensor(zeros(mask_shape, wide)) : std::nullopt};
        attention_backward_op(saved, grads);
        inputs.add(0, grads.query);
        inputs.add(1, grads.key);
        inputs.add(2, grads.value);
        inputs.add(3, grads.mask);
      });
  return call.output;
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const OptionalTensor& attn_mask, double dropout_p,
                                    bool is_causal, std::optional<double> scale, bool enable_gqa) {
  if (is_packed(query) || is_packed(key) || is_packed(value) ||
      (attn_mask && is_packed(*attn_mask))) {
    const DType dtype = promote_types(query.dtype(), promote_types(key.dtype(), value.dtype()));
    const DType plain = is_block_float(dtype) ? float32 : dtype;
    const auto values = [&](const Tensor& x) {
      require_float(op, x.dtype());
      return x.to(plain);
    };
    return repacked(scaled_dot_product_attention(
                        values(query), values(key), values(value),
                        attn_mask ? OptionalTensor(unpacked(*attn_mask)) : std::nullopt, dropout_p,
                        is_causal, scale, enable_gqa),
                    dtype);
  }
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
  const double usual_scale =
      1 / std::sqrt(static_cast<double>(std::max<int64_t>(query.shape()[-1], 1)));
  // A group of query heads becomes a dim of its own, over which its key head is broadcast.
  const auto grouped = [&](const Tensor& heads) {
    if (group <= 1 || heads.ndim() < 3) return heads;
    return heads.shape()[-3] > 1 ? unflatten(heads, -3, {heads.shape()[-3] / group, group})
                                 : unsqueeze(heads, -3);
  };
  if (group > 1) {
    batch.back() /= group;
    batch.push_back(group);
  }
  const auto spread = [&](const Tensor& x) {
    return leading_sizes(x) == batch ? x : expand(x, with_matrix(batch, -1, -1));
  };
  const auto shared = [&](const Tensor& heads) {
    return spread(group > 1 ? unsqueeze(heads, -3) : heads);
  };
  const Tensor output =
      attend(spread(grouped(query)), shared(key), shared(value),
             attn_mask ? OptionalTensor(grouped(*attn_mask)) : std::nullopt, is_causal,
             scale.value_or(usual_scale), dropout_series(op, dropout_p));
  return group > 1 ? flatten(output, -4, -3) : output;
}

}  // namespace tilewise
