#include "ops/elementwise.hpp"

#include <memory_resource>

namespace tilewise {
namespace {

/// bool, then integers, then floats.
int kind_of(DType dtype) { return is_floating_point(dtype) ? 2 : static_cast<int>(dtype != bool_); }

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

ElementwiseCall::ElementwiseCall(std::string_view op, const Typing& typing,
                                 std::span<const Value> values)
    : op_(op),
      typing_(typing),
      values_(values),
      common_(common_type(op, typing, values)),
      builder_(op, count_tensors(values), compute_type_of(common_, typing, values)) {}

Expr ElementwiseCall::argument(std::size_t index) {
  const Value& value = values_[index];
  const bool narrow = common_ != builder_.compute() &&
                      (is_floating_point(common_) || (typing_.exact && !typing_.gives_bool));
  if (value.tensor() == nullptr) {
    // A comparison with an integer that the dtype cannot hold still has an answer.
    if (typing_.gives_bool && is_beyond_64_bits(value, compute_type(common_))) {
      return builder_.constant(
          value.scalar().as<double>() * std::numeric_limits<double>::infinity(), float64);
    }
    const bool rounds = typing_.exact && (narrow || !typing_.gives_bool);
    return builder_.constant(value.scalar(), rounds ? common_ : builder_.compute());
  }
  const Expr input = builder_.input(next_input_++);
  const bool rounds = narrow && value.tensor()->dtype() != common_ &&
                      value.tensor()->dtype() != bool_ &&
                      (typing_.exact || value.tensor()->ndim() > 0);
  return rounds ? input.rounded_to(common_) : input;
}

Tensor ElementwiseCall::run(const Expr& result, const Out& out) {
  const DType dtype = typing_.gives_bool ? bool_ : common_;
  const Tensor* first = nullptr;
  const Tensor* largest = nullptr;
  Ints sizes;
  for (const Value& value : values_) {
    const Tensor* const tensor = value.tensor();
    if (tensor == nullptr) continue;
    if (first == nullptr) {
      first = largest = tensor;
      sizes = tensor->shape().sizes();
    } else if (tensor->shape().sizes() != sizes) {
      sizes = broadcast_sizes(op_, sizes, tensor->shape().sizes());
      if (tensor->numel() > largest->numel()) largest = tensor;
    }
  }
  if (out) check_output(op_, *out, sizes, dtype);
  const Layout layout = first != nullptr ? first->layout() : Layout::row_major();
  const bool ordered =
      largest != nullptr && largest->layout() == layout && largest->shape().sizes() == sizes;
  Tensor output = out ? *out
                      : (ordered ? new_ordered_like(op_, *largest, dtype)
                                 : new_tensor(op_, sizes, dtype, layout));

  const Operand dst(output);
  Tensors copies;
  alignas(Operand) std::array<std::byte, Program::most_inputs * sizeof(Operand)> memory;
  std::pmr::monotonic_buffer_resource stack(memory.data(), memory.size());
  std::pmr::vector<Operand> inputs(&stack);
  inputs.reserve(values_.size());
  for (const Value& value : values_) {
    const Tensor* tensor = value.tensor();
    if (tensor == nullptr) continue;
    Operand& input = inputs.emplace_back(*tensor);
    if (tensor->shape().sizes() != sizes) input.view = repeated_view(input.view, sizes);
    if (out && !is_same_elements(dst, input)) {
      tensor = &copies.emplace_back(apart_from(output, *tensor));
      input = {*tensor, repeated_view(tensor->view(), sizes)};
    }
  }
  primitives::map(dst, builder_.finish(result, dtype), inputs);
  return output;
}

}  // namespace tilewise
