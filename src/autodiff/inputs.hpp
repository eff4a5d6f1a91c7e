#pragma once

#include "autodiff/node.hpp"

namespace tilewise::autodiff {

/// The gradient of one node's result, as it is added up in a backward pass.
class Sum {
 public:
  explicit Sum(const Node& node) : node_(&node) {}

  /// `grad` may be of a shape that the result was broadcast to, and of any dtype and layout.
  void add(const Tensor& grad);
  /// Calls `job(tensor)`, which adds to the tensor. That is float32 or wider if `wide`.
  void add_in_place(bool wide, const std::function<void(const Tensor&)>& job);

  bool is_empty() const { return !value_; }
  OptionalTensor take() { return std::exchange(value_, std::nullopt); }

 private:
  const Node* node_;
  OptionalTensor value_;
};

/// Where a rule puts the gradients of its op's inputs, numbered as they were recorded.
class Inputs {
 public:
  explicit Inputs(std::span<Sum* const> sums) : sums_(sums) {}

  bool wanted(std::size_t input) const { return sums_[input] != nullptr; }
  void add(std::size_t input, const Tensor& grad) {
    if (wanted(input)) sums_[input]->add(grad);
  }
  void add(std::size_t input, const OptionalTensor& grad) {
    if (grad) add(input, *grad);
  }
  /// For an op that reads only a part of its input: `job(tensor)` adds to that part.
  void add_to_part(std::size_t input, const std::function<void(const Tensor&)>& job) {
    if (wanted(input)) sums_[input]->add_in_place(false, job);
  }
  /// Adds `grad` to the view that `select` takes of a tensor of the input's shape.
  void add_at(std::size_t input, const std::function<Tensor(const Tensor&)>& select,
              const Tensor& grad);
  /// `add_to_part` in float32 or wider, where many terms may meet in one place.
  void scatter(std::size_t input, const std::function<void(const Tensor&)>& job) {
    if (wanted(input)) sums_[input]->add_in_place(true, job);
  }

 private:
  std::span<Sum* const> sums_;
};

/// The sum of `grad` over the dims along which `sizes` was broadcast to it.
Tensor summed_to(const Tensor& grad, const Ints& sizes);

/// Sets `total` to `total + term`, in place if nothing else can see it.
void accumulate(OptionalTensor& total, const Tensor& term);

}  // namespace tilewise::autodiff
