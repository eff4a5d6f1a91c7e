#pragma once

// Runs a program on tensors, forwards and backwards.

#include "ops/expression.hpp"

namespace tilewise {

using TensorRefs = SmallVector<const Tensor*, Program::most_inputs>;

/// A new tensor with the layout of the first input, and ordered in memory like the largest.
Tensor new_result(std::string_view op, const TensorRefs& inputs, const Ints& sizes, DType dtype);

/// Sets `output` to `program` of the broadcast `inputs`, which overlap it only by being it.
void run_program(const Tensor& output, bool is_new, const Program& program,
                 const TensorRefs& inputs);

/// The rule of an elementwise op. Its programs have the inputs: the op's tensors, then the result,
/// then the result's gradient.
class ElementwiseRule {
 public:
  explicit ElementwiseRule(int tensors) : saved_(tensors + 1) {}

  /// `slope` is the gradient of the op's input `input`.
  void add(std::size_t input, const ProgramBuilder& builder, const Expr& slope, DType dtype);
  bool reads(std::size_t index) const { return (read_ >> index & 1) != 0; }
  void keep(std::size_t index, Tensor saved) { saved_[index] = std::move(saved); }

  void operator()(const Tensor& grad, Inputs& inputs) const;

 private:
  struct Slope {
    std::size_t input;
    Program program;
    Ints reads;
  };

  std::vector<OptionalTensor> saved_;
  SmallVector<std::size_t, 3> unchanged_;
  std::vector<Slope> slopes_;
  unsigned read_ = 0;
};

}  // namespace tilewise
