// Softmax and the norms. ATen's norms allocate their results, even in their `out` forms.

#include "backends/torch/call.hpp"
#include "backends/torch/overrides.hpp"
#include "backends/torch/staged.hpp"
#include "core/parallel.hpp"
#include "layout/algebra.hpp"

namespace tilewise::aten {
namespace {

/// ATen would copy any other input first.
bool is_dense(const Tensor& input) { return can_view(input) && is_one_run(input.view()); }

/// A norm's weight and bias in the input's compute type, in which ATen then gives its statistics.
class Parameters {
 public:
  Parameters(const Tensor& input, const Ints& sizes, const OptionalTensor& weight,
             const OptionalTensor& bias) {
    static constexpr float one = 1;
    const DType wide = compute_type(input.dtype());
    if (bias) bias_.emplace(Staged::viewable(*bias, wide));
    if (weight) {
      weight_.emplace(Staged::viewable(*weight, wide));
    } else if (wide != input.dtype()) {
      weight_.emplace(Staged::repeated(&one, float32, sizes));
    }
  }

  std::optional<Operand> weight() const { return operand_of(weight_); }
  std::optional<Operand> bias() const { return operand_of(bias_); }

 private:
  static std::optional<Operand> operand_of(const std::optional<Staged>& staged) {
    return staged ? std::optional(**staged) : std::nullopt;
  }

  std::optional<Staged> weight_;
  std::optional<Staged> bias_;
};

/// Whether each mean is within a standard deviation of 0. Beyond that, ATen's norms lose digits,
/// because they round the mean and scale before they centre.
template <class T>
bool is_near_zero(const Handle& mean, const Handle& rstd) {
  const std::span means(static_cast<const T*>(mean.first_element()), mean.view().volume());
  return std::equal(means.begin(), means.end(), static_cast<const T*>(rstd.first_element()),
                    [](T centre, T scale) { return scale > 0 && std::abs(centre) * scale <= 1; });
}

bool is_accurate(DType dtype, const Handle& mean, const Handle& rstd) {
  return dtype == float64 ? is_near_zero<double>(mean, rstd) : is_near_zero<float>(mean, rstd);
}

bool normalize_last_dims(const Tensor& output, const Tensor& input, int64_t count,
                         const OptionalTensor& weight, const OptionalTensor& bias, double eps,
                         bool centred) {
  if (!is_dense(input)) return false;
  const Ints sizes(input.shape().end() - count, input.shape().end());
  const LongCall long_call(2 * bytes_of(input));
  if (!centred) {
    if (bias || (weight && (weight->dtype() != input.dtype() || !can_view(*weight)))) return false;
    call({"aten::rms_norm"}, input, sizes, weight, std::optional(eps))[0].copy_to(output);
    return true;
  }
  const Parameters parameters(input, sizes, weight, bias);
  const auto [result, mean, rstd] = call<3>({"aten::native_layer_norm"}, input, sizes,
                                            parameters.weight(), parameters.bias(), eps);
  if (!is_accurate(input.dtype(), mean, rstd)) return false;
  result.copy_to(output);
  return true;
}

bool normalize_groups(const Tensor& output, const Tensor& mean, const Tensor& rstd,
                      const Tensor& input, const OptionalTensor& weight, const OptionalTensor& bias,
                      double eps) {
  if (!is_dense(input)) return false;
  const int64_t samples = input.shape()[0];
  const int64_t channels = input.shape()[1];
  const LongCall long_call(2 * bytes_of(input));
  const Parameters parameters(input, {channels}, weight, bias);
  const auto [result, means, scales] =
      call<3>({"aten::native_group_norm"}, input, parameters.weight(), parameters.bias(), samples,
              channels, input.numel() / samples / channels, mean.shape()[1], eps);
  if (!is_accurate(input.dtype(), means, scales)) return false;
  result.copy_to(output);
  means.copy_to(mean);
  scales.copy_to(rstd);
  return true;
}

}  // namespace

bool softmax(const Tensor& output, const Tensor& input, int64_t dim, bool logarithm) {
  // ATen rounds what lies between its passes to the dtype.
  const bool is_narrow = compute_type(input.dtype()) != input.dtype();
  const bool drifts = dim < input.ndim() - 1 && input.shape()[dim] > longest_plain_sum;
  if (is_narrow || drifts || !is_dense(input) || output.is(input)) return false;
  const LongCall long_call(2 * bytes_of(input));
  call({logarithm ? "aten::_log_softmax" : "aten::_softmax", "out"}, input, dim,
       /*half_to_float=*/false, output);
  return true;
}

bool layer_norm(const Tensor& output, const Tensor& input, int64_t count,
                const OptionalTensor& weight, const OptionalTensor& bias, double eps, bool centred,
                const Continuation& then) {
  const bool done = normalize_last_dims(output, input, count, weight, bias, eps, centred) ||
                    (then && cpu::layer_norm(output, input, count, weight, bias, eps, centred, {}));
  if (done) then.run(output);
  return done;
}

bool group_norm(const Tensor& output, const Tensor& mean, const Tensor& rstd, const Tensor& input,
                const OptionalTensor& weight, const OptionalTensor& bias, double eps,
                const Continuation& then) {
  const bool done = normalize_groups(output, mean, rstd, input, weight, bias, eps) ||
                    (then && cpu::group_norm(output, mean, rstd, input, weight, bias, eps, {}));
  if (done) then.run(output);
  return done;
}

}  // namespace tilewise::aten
