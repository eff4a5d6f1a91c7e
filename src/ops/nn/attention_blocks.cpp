#include "ops/nn/attention_blocks.hpp"

#include <tilewise/ops.hpp>

#include "ops/nn/softmax.hpp"
#include "ops/support.hpp"

namespace tilewise {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// An accelerator needs tens of millions of scores to be busy.
int64_t block_queries(const fused::Attention& call) {
  if (call.output.device().is_host()) return 32;
  const int64_t heads = call.output.numel() / call.output.shape()[-1] / call.output.shape()[-2];
  return std::max<int64_t>(32, (int64_t{1} << 26) / heads / call.key.shape()[-2]);
}

/// Row-major, in float32 or wider.
Tensor product(const Tensor& a, const Tensor& b) {
  Ints sizes = a.shape().sizes();
  sizes.back() = b.shape()[-1];
  Tensor result = empty(sizes, {compute_type(a.dtype()), a.device()});
  primitives::matmul(result, a, b, {});
  return result;
}

Tensor turned(const Tensor& matrices) { return transpose(matrices, -2, -1); }

/// The queries from `first` on.
struct Block {
  Block(const fused::Attention& call, int64_t first)
      : first(first), end(first + block_queries(call)), scores(scores_of(call)) {
    const auto [top, sum] = softmax_parts(scores, -1);
    const Tensor has_no_key = eq(top, -infinity);
    weights = where(has_no_key, 0, exp(scores - top) / sum);
    stats = cat({top, where(has_no_key, 0, sum)}, -1);
    if (call.dropout.rate > 0) kept = kept_of(call) * call.dropout_gain();
  }

  Tensor of(const Tensor& rows) const { return rows[{ellipsis, Slice{first, end}, Slice{}}]; }
  Tensor dropped(const Tensor& values) const { return kept ? values * *kept : values; }

  int64_t first;
  int64_t end;
  Tensor scores;
  Tensor weights = scores;
  Tensor stats = scores;
  OptionalTensor kept;

 private:
  Tensor scores_of(const fused::Attention& call) const {
    Tensor result = product(of(call.query), turned(call.key)) * call.scale;
    if (call.mask) {
      const Tensor mask = of(*call.mask);
      result =
          mask.dtype() == bool_ ? where(mask, result, -infinity) : result + mask.to(result.dtype());
    }
    if (!call.causal) return result;
    return masked_fill(
        result,
        triu(ones({result.shape()[-2], result.shape()[-1]}, {bool_, result.device()}), first + 1),
        -infinity);
  }

  Tensor kept_of(const fused::Attention& call) const {
    const int64_t rows = scores.shape()[-2];
    const int64_t keys = scores.shape()[-1];
    const Tensor numbers = empty({scores.numel() / rows / keys, rows * call.dropout_index(0, 1)},
                                 {scores.dtype(), scores.device()});
    for (int64_t head = 0; head < numbers.shape()[0]; ++head) {
      primitives::generate(numbers[head], call.dropout, call.dropout_index(head, first));
    }
    return reshape(narrow(unflatten(numbers, 1, {rows, -1}), -1, 0, keys), scores.shape().sizes());
  }
};

}  // namespace

void attend_in_blocks(const fused::Attention& call) {
  for (int64_t first = 0; first < call.query.shape()[-2]; first += block_queries(call)) {
    const Block block(call, first);
    block.of(call.output).copy_(product(block.dropped(block.weights), call.value));
    if (call.stats) block.of(*call.stats).copy_(block.stats);
  }
}

void attend_backward_in_blocks(const fused::Attention& call,
                               const fused::AttentionGradients& grads) {
  const Options wide(compute_type(call.query.dtype()), call.query.device());
  const Tensor key_sums = zeros(call.key.shape(), wide);
  const Tensor value_sums = zeros(call.value.shape(), wide);
  for (int64_t first = 0; first < call.query.shape()[-2]; first += block_queries(call)) {
    const Block block(call, first);
    const Tensor grad = block.of(grads.output);
    value_sums += product(turned(block.dropped(block.weights)), grad);
    const Tensor pull = block.dropped(product(grad, turned(call.value)));
    const Tensor slopes = block.weights * (pull - sum(block.weights * pull, -1, true));
    block.of(grads.query).copy_(product(slopes, call.key) * call.scale);
    key_sums += product(turned(slopes), block.of(call.query)) * call.scale;
    if (!grads.mask) continue;
    const bool by_query = grads.mask->ndim() > 1 && grads.mask->shape()[-2] > 1;
    const Tensor part = by_query ? block.of(*grads.mask) : *grads.mask;
    part += autodiff::summed_to(slopes, part.shape().sizes());
  }
  grads.key.copy_(key_sums);
  grads.value.copy_(value_sums);
}

}  // namespace tilewise
