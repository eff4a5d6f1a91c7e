#include <tilewise/ops.hpp>

#include "core/arithmetic.hpp"
#include "ops/block_floats.hpp"
#include "ops/elementwise.hpp"
#include "ops/indexing/indices.hpp"
#include "ops/nn/softmax.hpp"

namespace tilewise {
namespace {

/// `gather` of `log_softmax`, in the `wide` options, with no tensor the size of the logits. Its
/// gradient is one pass, and then the chosen classes.
Tensor chosen_log_probability(const Tensor& logits, int dim, const Tensor& classes,
                              const Options& wide) {
  Recorder recorder("cross_entropy", {logits});
  const auto [largest, total] = softmax_parts(logits, dim);
  Tensor output = gather(logits, dim, classes).to(wide) - largest - log(total);
  if (!recorder) return output;
  recorder.finish(output, [dim, largest = recorder.save(largest), total = recorder.save(total),
                           x = recorder.save(logits), places = recorder.save(classes),
                           y = recorder.save(output)](const Tensor& grad, Inputs& inputs) {
    const Tensor terms = compute_into(
        new_ordered_like("cross_entropy", x, x.dtype()), {x, largest, -grad / total},
        [](In logit, In top, In share) { return (logit - top).apply(Opcode::exp) * share; });
    inputs.add(0, scatter_(terms, dim, places, (-expm1(y) * grad).to(x.dtype())));
  });
  return output;
}

/// A batch of classifications. The arithmetic is in the input's compute type, and row-major.
class Classes {
 public:
  Classes(std::string_view op, const Tensor& input, const OptionalTensor& weight,
          std::string_view reduction)
      : op_(op),
        input_(input),
        reduction_(reduction),
        dim_(input.ndim() > 1 ? 1 : 0),
        wide_(compute_type(input.dtype()), Layout::row_major(), input.device()) {
    require_float(op, input.dtype());
    if (input.ndim() == 0) fail(op, "the input must have a dim of classes, but has rank 0");
    if (reduction != "mean" && reduction != "sum" && reduction != "none") {
      fail(op, "reduction must be 'mean', 'sum' or 'none', not '{}'", reduction);
    }
    if (weight && weight->shape() != Shape{count()}) {
      fail(op, "the weight must have shape [{}], not {}", count(), text(weight->shape()));
    }
    if (weight) weight_ = brought(op, *weight, wide_);
  }

  int64_t count() const { return input_.shape()[dim_]; }

  /// The loss for class indices, from `logits` or from log-probabilities.
  Tensor of_indices(const Tensor& target, int64_t ignore_index, bool logits,
                    double smoothing) const {
    Ints sizes = input_.shape().sizes();
    sizes.erase_at(dim_);
    if (!is_integer(target.dtype()))
      fail<TypeError>(op_, "the target must be integers, not {}", name(target.dtype()));
    if (target.shape().sizes() != sizes) {
      fail(op_, "the target of an input of shape {} must have shape {}, not {}",
           text(input_.shape()), text(sizes), text(target.shape()));
    }
    const Tensor labels = brought(op_, target, {Layout::row_major(), input_.device()});
    const Tensor counted = ne(labels, ignore_index);
    const Tensor classes = checked_indices(op_, where(counted, labels, 0), count(),
                                           Negatives::refused, input_.device());
    const Tensor places = unsqueeze(classes, dim_);
    const Tensor log_probability = logits ? chosen_log_probability(input_, dim_, places, wide_)
                                          : gather(input_, dim_, places).to(wide_);
    const Tensor weights = weight_ ? where(counted, index(*weight_, {classes}), 0) : counted;
    Tensor losses = -squeeze(log_probability, dim_);
    if (weight_) losses = losses * weights;
    if (smoothing > 0)
      losses = losses * (1 - smoothing) + expected_loss(std::nullopt, 1) * smoothing;
    return finish(where(counted, losses, 0), sum(weights, {}, false, wide_.dtype));
  }

  Tensor of_probabilities(const Tensor& target, double smoothing) const {
    if (!is_floating_point(target.dtype())) {
      fail<TypeError>(op_, "a target of the input's shape must be probabilities, not {}",
                      name(target.dtype()));
    }
    const Tensor losses = expected_loss(target, smoothing);
    return finish(losses, losses.numel());
  }

 private:
  /// The loss against `target` mixed with a uniform distribution, a few samples at a time.
  Tensor expected_loss(const OptionalTensor& target, double uniform_share) const {
    const auto batched = [&](const Tensor& tensor) {
      return dim_ == 0 ? unsqueeze(tensor, 0) : tensor;
    };
    const Tensor logits = batched(input_);
    Ints sizes(logits.ndim() - 1, 1);
    sizes[0] = count();
    const int64_t samples =
        std::max<int64_t>(1, 256 * kib * part_scale(logits.device()) * logits.shape()[0] /
                                 std::max<int64_t>(logits.numel(), 1));
    Tensors parts;
    for (int64_t first = 0; first < logits.shape()[0] || parts.empty(); first += samples) {
      const Slice some{.start = first, .stop = first + samples};
      Tensor terms = log_softmax(logits[some].to(wide_), 1);
      if (weight_) terms = terms * reshape(*weight_, sizes);
      const double uniform = uniform_share / static_cast<double>(count());
      parts.push_back(
          -sum(target ? terms * (batched(*target)[some].to(wide_) * (1 - uniform_share) + uniform)
                      : terms * uniform,
               1));
    }
    return dim_ == 0 ? squeeze(parts[0], 0) : cat(parts);
  }

  Tensor finish(const Tensor& losses, const Value& total_weight) const {
    Tensor result = reduction_ == "none" ? losses : sum(losses);
    if (reduction_ == "mean") result = div(result, total_weight);
    return result.to({input_.dtype(), input_.layout()});
  }

  std::string_view op_;
  Tensor input_;
  std::string_view reduction_;
  int dim_;
  Options wide_;
  OptionalTensor weight_;
};

}  // namespace

Tensor nll_loss(const Tensor& input, const Tensor& target, const OptionalTensor& weight,
                int64_t ignore_index, std::string_view reduction) {
  if (is_packed(input))
    return via_floats(input, [&](const Tensor& x) {
      return nll_loss(x, target, weight, ignore_index, reduction);
    });
  return Classes("nll_loss", input, weight, reduction).of_indices(target, ignore_index, false, 0);
}

Tensor cross_entropy(const Tensor& input, const Tensor& target, const OptionalTensor& weight,
                     int64_t ignore_index, std::string_view reduction, double label_smoothing) {
  if (is_packed(input))
    return via_floats(input, [&](const Tensor& x) {
      return cross_entropy(x, target, weight, ignore_index, reduction, label_smoothing);
    });
  const Classes classes("cross_entropy", input, weight, reduction);
  if (!(label_smoothing >= 0 && label_smoothing <= 1)) {
    fail("cross_entropy", "label_smoothing must be from 0 to 1, not {}", label_smoothing);
  }
  if (target.shape() == input.shape() && ignore_index >= 0) {
    fail("cross_entropy", "ignore_index {} has no meaning for a target of probabilities",
         ignore_index);
  }
  if (target.shape() == input.shape()) return classes.of_probabilities(target, label_smoothing);
  return classes.of_indices(target, ignore_index, true, label_smoothing);
}

}  // namespace tilewise
