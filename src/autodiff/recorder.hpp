#pragma once

// What an op needs to have a gradient. It records above the dispatch, so no backend takes part.

#include <tilewise/autodiff.hpp>

#include "autodiff/inputs.hpp"

namespace tilewise {

using autodiff::Inputs;

/// An input that may be missing.
inline Value or_none(const OptionalTensor& tensor) { return tensor ? Value(*tensor) : Value(0); }

inline bool any_requires_grad(std::span<const Value> inputs) {
  return std::ranges::any_of(inputs, [](const Value& input) {
    return input.tensor() != nullptr && input.tensor()->requires_grad();
  });
}

inline bool is_recorded(std::initializer_list<Value> inputs) {
  return any_requires_grad(inputs) && is_grad_enabled();
}

/// Records one call of an op, if any input requires a gradient. The ops that run while it lives
/// are parts of that call, and are not recorded.
class Recorder {
 public:
  /// `op` is a literal. `target` is the tensor that the op writes to, if that is not new.
  Recorder(std::string_view op, std::span<const Value> inputs, const Tensor* target = nullptr) {
    if (any_requires_grad(inputs) || (target != nullptr && target->requires_grad()))
      start(op, inputs, target);
  }
  Recorder(std::string_view op, std::initializer_list<Value> inputs, const Tensor* target = nullptr)
      : Recorder(op, std::span(inputs.begin(), inputs.size()), target) {}

  explicit operator bool() const { return no_grad_.has_value(); }
  bool wants(std::size_t input) const { return *this && inputs_[input] != nullptr; }

  /// What a rule captures in place of `tensor`. A later write to it fails the backward pass.
  Tensor save(const Tensor& tensor);
  OptionalTensor save(const OptionalTensor& tensor) {
    return tensor ? OptionalTensor(save(*tensor)) : std::nullopt;
  }
  /// `save`, for an input that the op's own write may change.
  Tensor save_before_write(const Tensor& tensor);

  /// Gives `result`, which is new or the target, its history. Only for a call that is recorded.
  void finish(const Tensor& result, autodiff::Rule rule);

 private:
  void start(std::string_view op, std::span<const Value> inputs, const Tensor* target);

  std::string_view op_;
  const Tensor* target_ = nullptr;
  std::optional<NoGrad> no_grad_;
  std::vector<std::shared_ptr<autodiff::Node>> inputs_;
  std::vector<autodiff::Guard> guards_;
};

/// `result`, which an op has made from `input` alone and which may be a view of it. `make_rule()`
/// is called if the op is recorded.
template <class MakeRule>
Tensor derived(std::string_view op, const Tensor& input, Tensor result, const MakeRule& make_rule) {
  if (result.is(input)) return result;
  if (result.storage() == input.storage()) autodiff::Links::link_view(result, input);
  if (Recorder recorder(op, {input}); recorder) recorder.finish(result, make_rule());
  return result;
}

/// The rule of an op that changes only the dtype, the layout or what is broadcast.
inline autodiff::Rule pass_gradient() {
  return [](const Tensor& grad, Inputs& inputs) { inputs.add(0, grad); };
}

}  // namespace tilewise
