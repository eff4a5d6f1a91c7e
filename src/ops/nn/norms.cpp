#include <tilewise/ops/creation.hpp>
#include <tilewise/ops/movement.hpp>
#include <tilewise/ops/nn.hpp>
#include <tilewise/ops/views.hpp>

#include "ops/reductions/reduce.hpp"

namespace tilewise {
namespace {

using Kind = Reduction::Kind;

Tensor or_constant(const OptionalTensor& tensor, int value, const Ints& sizes) {
  return tensor ? reshape(tensor->to(Layout::row_major()), sizes) : full({}, value);
}

/// The mean comes as float64, and is subtracted in two parts so that none of its digits is lost.
Tensor normalize(const Tensor& output, const Tensor& input, const Tensor& mean, const Tensor& rstd,
                 const Tensor& weight, const Tensor& bias) {
  const Tensor high = mean.to(compute_type(input.dtype()));
  const Tensor low = compute_into(empty_like(mean), {mean, high}, instruction<Opcode::sub>);
  return compute_into(output, {input, high, low, rstd, weight, bias},
                      [](const Expr& x, const Expr& m, const Expr& rest, const Expr& r,
                         const Expr& w, const Expr& b) { return (x - m - rest) * r * w + b; });
}

Tensor inverse_deviation(const Tensor& variance, double eps) {
  return compute_into(variance, {variance},
                      [&](const Expr& v) { return (v + eps).apply(Opcode::rsqrt); });
}

/// The mean and the biased variance over `dims`, in float64, with the dims kept.
std::array<Tensor, 2> moments(std::string_view op, const Tensor& input, const Ints& dims) {
  const Reducing reducing(op, input, dims);
  std::array results{reducing.temporary(float64), reducing.temporary(float64)};
  reducing.run({.kind = Kind::moments, .divisor = static_cast<double>(reducing.count())},
               results.data(), &results[1]);
  return results;
}

std::array<Tensor, 2> moments_about_zero(const Tensor& input, const Ints& dims) {
  const Reducing reducing("rms_norm", input, dims);
  const Tensor squares = reducing.temporary(float64);
  reducing.run({.divisor = static_cast<double>(reducing.count()),
                .prologue = program_of("rms_norm", input.dtype(), compute_type(input.dtype()),
                                       [](const Expr& x) { return x * x; })},
               &squares);
  return {zeros({}, float64), squares};
}

/// Fills `output`, and `mean` and `rstd` of shape (N, groups).
const Op group_norm_op(
    "group_norm",
    +[](const Tensor& output, const Tensor& mean, const Tensor& rstd, const Tensor& input,
        const OptionalTensor& weight, const OptionalTensor& bias, double eps) {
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
      sizes[0] = samples;
      const auto by_channel = [&](const Tensor& values) {
        return reshape(expand(values, {samples, groups, channels / groups}), sizes);
      };
      normalize(output, input, by_channel(group_mean), by_channel(group_rstd), scale, shift);
    });

/// Normalises over the last `count` dims, about the mean if `centred`, else about 0.
const Op layer_norm_op(
    "layer_norm",
    +[](const Tensor& output, const Tensor& input, int64_t count, const OptionalTensor& weight,
        const OptionalTensor& bias, double eps, bool centred) {
      const Ints sizes(input.shape().end() - count, input.shape().end());
      const Ints dims = dims_from(static_cast<int>(input.ndim() - count), input.ndim());
      const auto [mean, variance] =
          centred ? moments("layer_norm", input, dims) : moments_about_zero(input, dims);
      normalize(output, input, mean, inverse_deviation(variance, eps),
                or_constant(weight, 1, sizes), or_constant(bias, 0, sizes));
    });

void check_parameters(std::string_view op, const Ints& sizes, const OptionalTensor& weight,
                      const OptionalTensor& bias) {
  for (const auto& [what, tensor] : {std::pair("weight", &weight), std::pair("bias", &bias)}) {
    if (!*tensor) continue;
    require_float(op, (*tensor)->dtype());
    if ((*tensor)->shape().sizes() != sizes) {
      fail(op, "the {} must have shape {}, not {}", what, text(sizes), text((*tensor)->shape()));
    }
  }
}

Tensor normalize_last_dims(std::string_view op, const Tensor& input, const Ints& sizes,
                           const OptionalTensor& weight, const OptionalTensor& bias, double eps,
                           bool centred) {
  require_float(op, input.dtype());
  if (sizes.empty() || std::ssize(sizes) > input.ndim() ||
      !std::equal(sizes.begin(), sizes.end(), input.shape().end() - sizes.size())) {
    fail(op, "normalized_shape {} must be the last sizes of shape {}", text(sizes),
         text(input.shape()));
  }
  check_parameters(op, sizes, weight, bias);
  Tensor output = new_like(op, input, input.shape().sizes());
  if (output.numel() > 0)
    layer_norm_op(output, input, std::ssize(sizes), weight, bias, eps, centred);
  return output;
}

Tensors normalize_groups(const Tensor& input, int64_t groups, const OptionalTensor& weight,
                         const OptionalTensor& bias, double eps) {
  constexpr std::string_view op = "group_norm";
  require_float(op, input.dtype());
  if (input.ndim() < 2)
    fail(op, "shape {} must be (N, C, *), with at least 2 dims", text(input.shape()));
  if (groups <= 0 || input.shape()[1] % groups != 0) {
    fail(op, "{} groups do not divide the {} channels of shape {}", groups, input.shape()[1],
         text(input.shape()));
  }
  check_parameters(op, {input.shape()[1]}, weight, bias);
  const bool channels_last = input.ndim() > 2 && lowest_stride(input.view().axes[1]) == 1;
  const auto stats = [&] {
    return new_tensor(op, {input.shape()[0], groups}, compute_type(input.dtype()),
                      Layout::row_major());
  };
  Tensors results{channels_last ? new_ordered_like(op, input, input.dtype())
                                : new_like(op, input, input.shape().sizes()),
                  stats(), stats()};
  if (input.numel() > 0) {
    group_norm_op(results[0], results[1], results[2], input, weight, bias, eps);
  } else {
    for (const int i : {1, 2}) results[i].fill_(std::numeric_limits<double>::quiet_NaN());
  }
  return results;
}

}  // namespace

Tensor group_norm(const Tensor& input, int64_t num_groups, const OptionalTensor& weight,
                  const OptionalTensor& bias, double eps) {
  return normalize_groups(input, num_groups, weight, bias, eps)[0];
}

Tensors group_norm_with_stats(const Tensor& input, int64_t num_groups, const OptionalTensor& weight,
                              const OptionalTensor& bias, double eps) {
  Tensors results = normalize_groups(input, num_groups, weight, bias, eps);
  for (Tensor& result : results) result = result.to(input.layout());
  return results;
}

Tensor layer_norm(const Tensor& input, const Ints& normalized_shape, const OptionalTensor& weight,
                  const OptionalTensor& bias, double eps) {
  return normalize_last_dims("layer_norm", input, normalized_shape, weight, bias, eps, true);
}

Tensor rms_norm(const Tensor& input, const Ints& normalized_shape, const OptionalTensor& weight,
                std::optional<double> eps) {
  const double epsilon = input.dtype() == float64 ? std::numeric_limits<double>::epsilon()
                                                  : std::numeric_limits<float>::epsilon();
  return normalize_last_dims("rms_norm", input, normalized_shape, weight, std::nullopt,
                             eps.value_or(epsilon), false);
}

}  // namespace tilewise
