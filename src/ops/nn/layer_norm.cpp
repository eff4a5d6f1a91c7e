// Norms over the last dims.

#include <tilewise/ops.hpp>

#include "fusion/fusion.hpp"
#include "ops/block_floats.hpp"
#include "ops/nn/normalize.hpp"

namespace tilewise {
namespace {

using primitives::Continuation;

std::array<Tensor, 2> moments_about_zero(const Tensor& input, const Ints& dims) {
  const Reducing reducing("rms_norm", input, dims);
  const Tensor squares = reducing.temporary(float64);
  reducing.run({.divisor = static_cast<double>(reducing.count()),
                .prologue = program_of("rms_norm", input.dtype(), compute_type(input.dtype()),
                                       [](const Expr& x) { return x * x; })},
               &squares);
  return {zeros({}, {float64, input.device()}), squares};
}

/// The mean, or 0 if not `centred`, and 1 / deviation about it.
std::array<Tensor, 2> statistics(const Tensor& input, const Ints& dims, double eps, bool centred) {
  const auto [mean, variance] =
      centred ? moments("layer_norm", input, dims) : moments_about_zero(input, dims);
  return {mean, inverse_deviation(variance, eps)};
}

/// Normalises over the last `count` dims, about the mean if `centred`, else about 0.
const Op layer_norm_op(
    "layer_norm",
    +[](const Tensor& output, const Tensor& input, int64_t count, const OptionalTensor& weight,
        const OptionalTensor& bias, double eps, bool centred, const Continuation& then) {
      const Ints sizes(input.shape().end() - count, input.shape().end());
      const auto [mean, rstd] = statistics(
          input, dims_from(static_cast<int>(input.ndim() - count), input.ndim()), eps, centred);
      then.run(normalize(output, input, mean, rstd, or_constant(weight, 1, sizes),
                         or_constant(bias, 0, sizes)));
    });

/// `centre` and `rstd` have the normalised dims as dims of size 1.
void fill_gradients(const fused::NormGradients& grads, const Tensor& input, int64_t count,
                    const OptionalTensor& weight, const Tensor& centre, const Tensor& rstd,
                    bool centred) {
  const Ints sizes(input.shape().end() - count, input.shape().end());
  const Ints dims = dims_from(static_cast<int>(input.ndim() - count), input.ndim());
  const DType wide = compute_type(input.dtype());
  const Tensor standard = normalize(empty_like(input, wide), input, centre, rstd,
                                    ones({}, input.device()), zeros({}, input.device()));
  const Tensor grad = grads.output.to(wide);
  if (grads.weight) grads.weight->copy_(autodiff::summed_to(grad * standard, sizes));
  if (grads.bias) grads.bias->copy_(autodiff::summed_to(grad, sizes));
  if (!grads.wants_input) return;
  const Tensor scaled = weight ? grad * weight->to(wide) : grad;
  compute_into(grads.input,
               {scaled, centred ? mean(scaled, dims, true) : zeros({}, input.device()), standard,
                mean(scaled * standard, dims, true), rstd},
               [](In g, In level, In x, In tilt, In r) { return (g - level - x * tilt) * r; });
}

/// The statistics are taken again, which costs less than the pass that reads the input anyway.
const Op layer_norm_backward_op(
    "layer_norm_backward",
    +[](const fused::NormGradients& grads, const Tensor& input, int64_t count,
        const OptionalTensor& weight, double eps, bool centred) {
      const auto [centre, rstd] = statistics(
          input, dims_from(static_cast<int>(input.ndim() - count), input.ndim()), eps, centred);
      fill_gradients(grads, input, count, weight, centre, rstd, centred);
    });

Tensor normalize_last_dims(std::string_view op, const Tensor& input, const Ints& sizes,
                           const OptionalTensor& weight, const OptionalTensor& bias, double eps,
                           bool centred) {
  if (is_packed(input))
    return via_floats(input, [&](const Tensor& x) {
      return normalize_last_dims(op, x, sizes, weight, bias, eps, centred);
    });
  require_float(op, input.dtype());
  if (sizes.empty() || std::ssize(sizes) > input.ndim() ||
      !std::equal(sizes.begin(), sizes.end(), input.shape().end() - sizes.size())) {
    fail(op, "normalized_shape {} must be the last sizes of shape {}", text(sizes),
         text(input.shape()));
  }
  check_parameters(op, input, sizes, weight, bias);
  Recorder recorder(op, {input, or_none(weight), or_none(bias)});
  Tensor output = new_like(op, input, input.shape().sizes());
  if (output.numel() > 0) {
    fusion::produce(output, {input, or_none(weight), or_none(bias)}, fusion::Cost::low,
                    [=, count = std::ssize(sizes)](const Tensor& result, const Continuation& then) {
                      layer_norm_op(result, input, count, weight, bias, eps, centred, then);
                    });
  }
  if (!recorder) return output;
  recorder.finish(output, [=, x = recorder.save(input), w = recorder.save(weight)](
                              const Tensor& grad, Inputs& inputs) {
    const auto grads = norm_gradients(grad, new_like(op, x, x.shape().sizes()), sizes,
                                      {inputs.wanted(0), inputs.wanted(1), inputs.wanted(2)});
    if (x.numel() > 0) layer_norm_backward_op(grads, x, std::ssize(sizes), w, eps, centred);
    inputs.add(0, grads.input);
    inputs.add(1, grads.weight);
    inputs.add(2, grads.bias);
  });
  return output;
}

}  // namespace

Tensor layer_norm(const Tensor& input, const Ints& normalized_shape, const OptionalTensor& weight,
                  const OptionalTensor& bias, double eps) {
  return normalize_last_dims("layer_norm", input, normalized_shape, weight, bias, eps, true);
}

Tensors layer_norm_with_stats(const Tensor& input, const Ints& normalized_shape,
                              const OptionalTensor& weight, const OptionalTensor& bias,
                              double eps) {
  Tensors results{layer_norm(input, normalized_shape, weight, bias, eps)};
  const Ints dims =
      dims_from(static_cast<int>(input.ndim() - normalized_shape.size()), input.ndim());
  for (const Tensor& stats : statistics(unpacked(input.detach()), dims, eps, true)) {
    results.push_back(squeeze(stats, dims).to({compute_type(input.dtype()), input.layout()}));
  }
  return results;
}

Tensors layer_norm_backward(const Tensor& grad_output, const Tensor& input, const Tensor& mean,
                            const Tensor& rstd, const OptionalTensor& weight) {
  constexpr std::string_view op = "layer_norm_backward";
  require_float(op, input.dtype());
  if (grad_output.shape() != input.shape() || mean.shape() != rstd.shape() ||
      mean.ndim() >= input.ndim() ||
      !std::equal(mean.shape().begin(), mean.shape().end(), input.shape().begin())) {
    fail(op,
         "grad_output must have the input's shape {}, and mean and rstd its leading dims, not {}, "
         "{} and {}",
         text(input.shape()), text(grad_output.shape()), text(mean.shape()), text(rstd.shape()));
  }
  const Ints sizes(input.shape().begin() + mean.ndim(), input.shape().end());
  check_parameters(op, input, sizes, weight, std::nullopt);
  const NoGrad no_grad;
  const Tensor x = unpacked(input, float32);
  Ints kept = mean.shape().sizes();
  kept.resize(input.ndim(), 1);
  const auto column = [&](const Tensor& stats) {
    return reshape(stats.to({float64, Layout::row_major()}), kept);
  };
  const auto grads =
      norm_gradients(grad_output, new_like(op, x, x.shape().sizes()), sizes, {true, true, true});
  if (x.numel() > 0)
    fill_gradients(grads, x, std::ssize(sizes), weight, column(mean), column(rstd), true);
  return {repacked(grads.input, input.dtype()), *grads.weight, *grads.bias};
}

Tensor rms_norm(const Tensor& input, const Ints& normalized_shape, const OptionalTensor& weight,
                std::optional<double> eps) {
  const double epsilon = input.dtype() == float64 ? std::numeric_limits<double>::epsilon()
                                                  : std::numeric_limits<float>::epsilon();
  return normalize_last_dims("rms_norm", input, normalized_shape, weight, std::nullopt,
                             eps.value_or(epsilon), false);
}

}  // namespace tilewise
