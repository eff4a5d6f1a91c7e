#include <tilewise/ops.hpp>

#include "fusion/fusion.hpp"
#include "ops/block_floats.hpp"
#include "ops/nn/normalize.hpp"

namespace tilewise {
namespace {

using primitives::Continuation;

/// Values for each group of each sample, as values for each channel that broadcast to `input`.
Tensor by_channel(const Tensor& values, const Tensor& input) {
  const int64_t groups = values.shape()[1];
  Ints sizes(input.ndim(), 1);
  std::copy_n(input.shape().begin(), 2, sizes.begin());
  return reshape(expand(reshape(values, {sizes[0], groups, 1}), {-1, -1, sizes[1] / groups}),
                 sizes);
}

/// Fills `output`, and `mean` and `rstd` of shape (N, groups).
const Op group_norm_op(
    "group_norm", +[](const Tensor& output, const Tensor& mean, const Tensor& rstd,
                      const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias,
                      double eps, const Continuation& then) {
      const int64_t samples = mean.shape()[0];
      const int64_t groups = mean.shape()[1];
      const int64_t channels = input.shape()[1];
      // Tiles cannot always be viewed by group, so groups are put together from channels.
      const Tensor spatial = input.ndim() == 2 ? unsqueeze(input, 2) : input;
      const auto [channel_mean, channel_variance] =
          moments("group_norm", spatial, dims_from(2, spatial.ndim()));
      const auto by_group = [&](const Tensor& values) {
        return moments("group_norm", reshape(values, {samples, groups, -1}), {2});
      };
      const auto [group_mean, between] = by_group(channel_mean);
      const Tensor group_rstd = inverse_deviation(
          compute_into(between, {between, by_group(channel_variance)[0]}, instruction<Opcode::add>),
          eps);
      mean.copy_(squeeze(group_mean, 2));
      rstd.copy_(squeeze(group_rstd, 2));

      Ints sizes(input.ndim(), 1);
      sizes[1] = channels;
      const Tensor scale = or_constant(weight, 1, sizes);
      const Tensor shift = or_constant(bias, 0, sizes);
      then.run(normalize(output, input, by_channel(group_mean, input),
                         by_channel(group_rstd, input), scale, shift));
    });

const Op group_norm_backward_op(
    "group_norm_backward",
    +[](const fused::NormGradients& grads, const Tensor& input, const Tensor& mean,
        const Tensor& rstd, const OptionalTensor& weight) {
      const Options wide(mean.dtype(), Layout::row_major(), input.device());
      const Tensor scale = by_channel(rstd, input);
      const Tensor standard =
          compute_into(empty_like(input, mean.dtype()), {input, by_channel(mean, input), scale},
                       [](In x, In centre, In r) { return (x - centre) * r; });
      const auto channel_sums = [&](const Tensor& terms) {
        return input.ndim() == 2
                   ? terms.to(wide)
                   : sum(terms, dims_from(2, input.ndim()), false, mean.dtype()).to(wide);
      };
      const Tensor levels = channel_sums(grads.output);
      const Tensor tilts = channel_sums(grads.output * standard);
      if (grads.weight) grads.weight->copy_(sum(tilts, 0));
      if (grads.bias) grads.bias->copy_(sum(levels, 0));
      if (!grads.wants_input) return;
      const Tensor gain = weight ? weight->to(wide) : ones({input.shape()[1]}, wide);
      const auto group_means = [&](const Tensor& sums) {
        return by_channel(sum(unflatten(sums * gain, 1, {mean.shape()[1], -1}), 2) /
                              (input.numel() / mean.numel()),
                          input);
      };
      Ints sizes(input.ndim(), 1);
      sizes[1] = -1;
      compute_into(
          grads.input,
          {grads.output, reshape(gain, sizes), group_means(levels), standard, group_means(tilts),
           scale},
          [](In g, In w, In level, In x, In tilt, In r) { return (g * w - level - x * tilt) * r; });
    });

void check_groups(std::string_view op, const Tensor& input, int64_t groups,
                  const OptionalTensor& weight, const OptionalTensor& bias) {
  require_float(op, input.dtype());
  if (input.ndim() < 2)
    fail(op, "shape {} must be (N, C, *), with at least 2 dims", text(input.shape()));
  if (groups <= 0 || input.shape()[1] % groups != 0) {
    fail(op, "{} groups do not divide the {} channels of shape {}", groups, input.shape()[1],
         text(input.shape()));
  }
  check_parameters(op, input, {input.shape()[1]}, weight, bias);
}

Tensor new_result(const Tensor& input) {
  const bool channels_last = input.ndim() > 2 && lowest_stride(input.view().axes[1]) == 1;
  return channels_last ? new_ordered_like("group_norm", input, input.dtype())
                       : new_like("group_norm", input, input.shape().sizes());
}

std::array<Tensor, 2> new_stats(const Tensor& input, int64_t groups) {
  const Ints sizes{input.shape()[0], groups};
  const Options wide(compute_type(input.dtype()), input.device());
  const auto one = [&] {
    return input.numel() > 0 ? empty(sizes, wide)
                             : full(sizes, std::numeric_limits<double>::quiet_NaN(), wide);
  };
  return {one(), one()};
}

OptionalTensors gradients(const Tensor& grad, const Tensor& input, const Tensor& mean,
                          const Tensor& rstd, const OptionalTensor& weight,
                          const std::array<bool, 3>& wanted) {
  const auto grads = norm_gradients(grad, new_result(input), {input.shape()[1]}, wanted);
  if (input.numel() > 0) group_norm_backward_op(grads, input, mean, rstd, weight);
  return {wanted[0] ? OptionalTensor(grads.input) : std::nullopt, grads.weight, grads.bias};
}

/// The result, the mean and `rstd`. The last two are row-major, and have no gradient.
Tensors with_stats(const Tensor& input, int64_t groups, const OptionalTensor& weight,
                   const OptionalTensor& bias, double eps) {
  Recorder recorder("group_norm", {input, or_none(weight), or_none(bias)});
  const Tensor output = new_result(input);
  const auto [mean, rstd] = new_stats(input, groups);
  if (input.numel() > 0) group_norm_op(output, mean, rstd, input, weight, bias, eps, {});
  if (recorder) {
    recorder.finish(output, [x = recorder.save(input), centre = recorder.save(mean),
                             scale = recorder.save(rstd),
                             w = recorder.save(weight)](const Tensor& grad, Inputs& inputs) {
      const OptionalTensors grads = gradients(
          grad, x, centre, scale, w, {inputs.wanted(0), inputs.wanted(1), inputs.wanted(2)});
      for (std::size_t i = 0; i < grads.size(); ++i) inputs.add(i, grads[i]);
    });
  }
  return {output, mean, rstd};
}

}  // namespace

Tensor group_norm(const Tensor& input, int64_t num_groups, const OptionalTensor& weight,
                  const OptionalTensor& bias, double eps) {
  if (is_packed(input))
    return via_floats(
        input, [&](const Tensor& x) { return group_norm(x, num_groups, weight, bias, eps); });
  check_groups("group_norm", input, num_groups, weight, bias);
  if (input.numel() == 0 || is_recorded({input, or_none(weight), or_none(bias)})) {
    return with_stats(input, num_groups, weight, bias, eps)[0];
  }
  Tensor output = new_result(input);
  fusion::produce(output, {input, or_none(weight), or_none(bias)}, fusion::Cost::low,
                  [=](const Tensor& result, const Continuation& then) {
                    const auto [mean, rstd] = new_stats(input, num_groups);
                    group_norm_op(result, mean, rstd, input, weight, bias, eps, then);
                  });
  return output;
}

Tensors group_norm_with_stats(const Tensor& input, int64_t num_groups, const OptionalTensor& weight,
                              const OptionalTensor& bias, double eps) {
  check_groups("group_norm", input, num_groups, weight, bias);
  Tensors results = with_stats(unpacked(input, float32), num_groups, weight, bias, eps);
  results[0] = repacked(results[0], input.dtype());
  for (Tensor& result : results) result = result.to(input.layout());
  return results;
}

OptionalTensors group_norm_backward(const Tensor& grad_output, const Tensor& input,
                                    const Tensor& mean, const Tensor& rstd,
                                    const OptionalTensor& weight, bool input_grad, bool weight_grad,
                                    bool bias_grad) {
  constexpr std::string_view op = "group_norm_backward";
  if (grad_output.shape() != input.shape()) {
    fail(op, "grad_output must have the input's shape {}, not {}", text(input.shape()),
         text(grad_output.shape()));
  }
  if (input.ndim() < 2 || mean.ndim() != 2 || mean.shape() != rstd.shape() ||
      mean.shape()[0] != input.shape()[0]) {
    fail(op, "mean and rstd must have shape (N, groups) for an input of shape {}, not {} and {}",
         text(input.shape()), text(mean.shape()), text(rstd.shape()));
  }
  check_groups(op, input, mean.shape()[1], weight, std::nullopt);
  common_device(op, {input, grad_output, mean, rstd});
  const NoGrad no_grad;
  const auto dense = [&](const Tensor& stats) {
    return stats.to({compute_type(input.dtype()), Layout::row_major()}).contiguous();
  };
  const Tensor x = unpacked(input, float32);
  OptionalTensors grads = gradients(grad_output.to(x.dtype()), x, dense(mean), dense(rstd), weight,
                                    {input_grad, weight_grad, bias_grad});
  if (grads[0]) grads[0] = repacked(*grads[0], input.dtype());
  for (const int i : {1, 2}) {
    if (grads[i])
      grads[i] = grads[i]->to({weight.value_or(input).dtype(), weight.value_or(input).layout()});
  }
  return grads;
}

}  // namespace tilewise
