#include "ops/elementwise.hpp"

#include "dispatch/crossing.hpp"
#include "ops/block_floats.hpp"
#include "ops/program_call.hpp"

namespace tilewise {
namespace {

/// bool, then integers, then floats.
int kind_of(DType dtype) { return is_floating_point(dtype) ? 2 : static_cast<int>(dtype != bool_); }

/// As in PyTorch, a number or a tensor of rank 0 counts only if it is of a higher kind.
DType result_type(std::span<const Value> values) {
  // For tensors with dims, for those of rank 0, and for numbers.
  std::array<std::optional<DType>, 3> ranks;
  for (const Value& value : values) {
    const Tensor* const tensor = value.tensor();
    DType dtype = tensor != nullptr ? tensor->dtype() : value.scalar().default_dtype();
    if (tensor == nullptr && dtype == uint64) dtype = int64;
    std::optional<DType>& so_far =
        ranks[tensor != nullptr ? static_cast<int>(tensor->ndim() == 0) : 2];
    so_far = so_far && *so_far != dtype ? promote_types(*so_far, dtype) : dtype;
  }
  DType result = bool_;
  for (const std::optional<DType>& dtype : ranks) {
    if (dtype && kind_of(*dtype) > kind_of(result)) result = *dtype;
  }
  return result;
}

DType common_type(std::string_view op, const Typing& typing, std::span<const Value> values) {
  using enum Typing::Takes;
  for (const Value& condition : values.first(typing.conditions)) {
    if (condition.tensor()->dtype() != bool_) {
      fail<TypeError>(op, "the mask or condition must be bool, not {}",
                      name(condition.tensor()->dtype()));
    }
  }
  const DType dtype = result_type(values.subspan(typing.conditions));
  if (typing.takes == Typing::Takes::as_floats && !is_floating_point(dtype)) return float32;
  if (typing.takes == floats) require_float(op, dtype);
  if ((typing.takes == numbers && dtype == bool_) ||
      (typing.takes == bits && is_floating_point(dtype)) ||
      (typing.takes == integers && !is_integer(dtype))) {
    fail<TypeError>(op, "it is not defined for {}", name(dtype));
  }
  return dtype;
}

/// Whether an integer is a number that integers of this compute type cannot be widened to hold.
bool is_beyond_64_bits(const Value& value, DType compute) {
  if (value.tensor() != nullptr || is_floating_point(compute)) return false;
  return compute == uint64 ? value.scalar().as<double>() < 0
                           : value.scalar().default_dtype() == uint64;
}

/// Integers are computed in a type that also holds the numbers and the tensors of rank 0.
DType compute_type_of(DType common, const Typing& typing, std::span<const Value> values) {
  if (common == bool_ && (typing.takes == Typing::Takes::bits || typing.conditions > 0))
    return bool_;
  const DType compute = compute_type(common);
  const auto is_beyond = [&](const Value& value) { return is_beyond_64_bits(value, compute); };
  if (typing.gives_bool && std::ranges::any_of(values, is_beyond)) return float64;
  const auto is_wide = [](const Value& value) {
    if (value.tensor() != nullptr) return compute_type(value.tensor()->dtype()) != int32;
    return std::abs(value.scalar().as<double>()) > std::numeric_limits<std::int32_t>::max();
  };
  return compute == int32 && std::ranges::any_of(values, is_wide) ? int64 : compute;
}

int count_tensors(std::span<const Value> values) {
  return static_cast<int>(std::ranges::count_if(values, &Value::tensor));
}

void check_output(std::string_view op, const Tensor& out, const Ints& sizes, DType dtype) {
  if (out.shape().sizes() != sizes) {
    fail(op, "the result has shape {}, but would be written to shape {}", text(sizes),
         text(out.shape()));
  }
  if (kind_of(out.dtype()) < kind_of(dtype)) {
    fail<TypeError>(op, "the result is {}, and cannot be written to {}", name(dtype),
                    name(out.dtype()));
  }
  require_writable(op, out);
}

}  // namespace

ElementwiseCall::ElementwiseCall(std::string_view op, const Typing& typing,
                                 std::span<const Value> values)
    : op_(op),
      typing_(typing),
      values_(values),
      result_(common_type(op, typing, values)),
      common_(is_block_float(result_) ? float32 : result_),
      builder_(op, count_tensors(values), compute_type_of(common_, typing, values)) {
  const auto has_blocks = [](const Value& value) {
    return value.tensor() != nullptr && is_packed(*value.tensor());
  };
  if (std::ranges::none_of(values, has_blocks)) return;
  unpacked_.reserve(values.size());
  for (const Value& value : values) {
    plain_values_.push_back(
        has_blocks(value) ? Value(unpacked_.emplace_back(unpacked(*value.tensor()))) : value);
  }
  values_ = plain_values_;
}

Tensor ElementwiseCall::run(const Expr& result, const Out& out, const GradientFormula& gradient) {
  if (out && is_packed(*out)) {
    const Tensor values = run_plain(result, std::nullopt, gradient);
    check_output(op_, *out, values.shape().sizes(), values.dtype());
    return out->copy_(values);
  }
  Tensor output = run_plain(result, out, gradient);
  return !out && is_block_float(result_) ? repacked(output, result_) : output;
}

Expr ElementwiseCall::argument(ProgramBuilder& builder, std::size_t index) const {
  const Value& value = values_[index];
  const bool narrow = common_ != builder.compute() &&
                      (is_floating_point(common_) || (typing_.exact && !typing_.gives_bool));
  if (value.tensor() == nullptr) {
    // A comparison with an integer that the dtype cannot hold still has an answer.
    if (typing_.gives_bool && is_beyond_64_bits(value, compute_type(common_))) {
      return builder.constant(value.scalar().as<double>() * std::numeric_limits<double>::infinity(),
                              float64);
    }
    const bool rounds = typing_.exact && (narrow || !typing_.gives_bool);
    return builder.constant(value.scalar(), rounds ? common_ : builder.compute());
  }
  const Expr input = builder.input(count_tensors(values_.first(index)));
  const bool rounds = narrow && value.tensor()->dtype() != common_ &&
                      value.tensor()->dtype() != bool_ &&
                      (typing_.exact || value.tensor()->ndim() > 0);
  return rounds ? input.rounded_to(common_) : input;
}

Tensor ElementwiseCall::run_plain(const Expr& result, const Out& out,
                                  const GradientFormula& gradient) {
  const DType dtype = typing_.gives_bool ? bool_ : common_;
  TensorRefs tensors;
  Ints sizes;
  for (const Value& value : values_) {
    const Tensor* const tensor = value.tensor();
    if (tensor == nullptr) continue;
    if (tensors.empty()) sizes = tensor->shape().sizes();
    if (tensor->shape().sizes() != sizes)
      sizes = broadcast_sizes(op_, sizes, tensor->shape().sizes());
    tensors.push_back(tensor);
  }
  const Device device = common_device(op_, values_);
  if (out && out->device() != device && !(device.is_host() && sizes.empty()))
    fail_mixed_devices(op_, out->device(), device);
  if (out) check_output(op_, *out, sizes, dtype);
  Tensor output = out ? *out : new_result(op_, tensors, sizes, dtype);

  Recorder recorder(op_, typing_.gives_bool ? values_.first(0) : values_, out ? &output : nullptr);
  const int count = static_cast<int>(tensors.size());
  std::optional<ElementwiseRule> rule;
  if (recorder) rule.emplace(count);
  if (recorder && is_floating_point(dtype)) {
    ProgramBuilder builder(op_, count + 2, builder_.compute());
    std::array<Expr, std::tuple_size_v<Slopes>> arguments;
    for (std::size_t i = 0; i < values_.size(); ++i) arguments[i] = argument(builder, i);
    const Slopes slopes = gradient(builder.input(count + 1), builder.input(count), arguments);
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (!recorder.wants(i)) continue;
      // The terms of a broadcast input are added up before they are rounded.
      const Tensor& input = *values_[i].tensor();
      rule->add(i, builder, slopes[i],
                input.numel() == output.numel() ? input.dtype() : builder.compute());
    }
    for (int i = 0; i < count; ++i) {
      if (rule->reads(i)) rule->keep(i, recorder.save_before_write(*tensors[i]));
    }
  }

  std::array<OptionalTensor, std::tuple_size_v<Slopes>> copies;
  for (int i = 0; out && i < count; ++i) {
    if (may_overlap(output, *tensors[i]) &&
        !is_same_elements(output, {*tensors[i], repeated_view(tensors[i]->view(), sizes)})) {
      tensors[i] = &copies[i].emplace(apart_from(output, *tensors[i]));
    }
  }
  if (out) output.storage()->will_write();
  run_program(output, !out, builder_.finish(result, dtype), tensors);

  if (!recorder) return output;
  if (rule->reads(count)) rule->keep(count, recorder.save(output));
  recorder.finish(output, *std::move(rule));
  return output;
}

}  // namespace tilewise
