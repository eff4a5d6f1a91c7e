#include "distributed/fold.hpp"

#include "ops/expression.hpp"

namespace tilewise::distributed {
namespace {

struct Combination {
  std::string_view name;
  Opcode opcode;
};

/// In the order of `ReduceOp`.
constexpr Combination combinations[]{{"sum", Opcode::add},
                                     {"mean", Opcode::add},
                                     {"prod", Opcode::mul},
                                     {"max", Opcode::maximum},
                                     {"min", Opcode::minimum}};

void fold_once(const Tensor& result, std::span<const Operand> terms, ReduceOp op, int64_t divisor) {
  ProgramBuilder builder(name(op), static_cast<int>(terms.size()), compute_type(result.dtype()));
  Expr value = builder.input(0);
  for (int i = 1; i < std::ssize(terms); ++i)
    value = value.apply(combinations[static_cast<int>(op)].opcode, builder.input(i));
  primitives::map(result, builder.finish(divisor > 1 ? value / divisor : value, result.dtype()),
                  terms);
}

}  // namespace

std::string_view name(ReduceOp op) { return combinations[static_cast<int>(op)].name; }

void fold(const Tensor& result, const Tensors& terms, ReduceOp op) {
  if (result.numel() == 0) return;
  if (terms.size() == 1) {
    if (!is_same_elements(result, terms[0])) transfer(result, terms[0]);
    return;
  }
  // What does not fit one program is carried to the next unrounded.
  OptionalTensor carried;
  std::vector<Operand> operands;
  for (const Tensor& term : terms) {
    if (operands.size() == Program::most_inputs) {
      if (!carried) {
        carried = new_tensor(name(op), result.shape().sizes(), compute_type(result.dtype()),
                             result.layout(), result.device());
      }
      fold_once(*carried, operands, op, 1);
      operands = {*carried};
    }
    operands.emplace_back(term);
  }
  fold_once(result, operands, op, op == ReduceOp::mean ? std::ssize(terms) : 1);
}

}  // namespace tilewise::distributed
