#include "ops/expression.hpp"

namespace tilewise {

Expr ProgramBuilder::input(int index) { return {*this, index}; }

Expr ProgramBuilder::constant(const Scalar& value, DType dtype) {
  const Expr added = add(Opcode::constant, dtype, dtype, {});
  program_.code.back().constant = encode(op_, value, dtype).bytes;
  return added;
}

Expr ProgramBuilder::add(Opcode opcode, DType compute, DType result, std::array<int, 3> operands) {
  if (program_.code.size() == Program::most_instructions) fail(op_, "the program is too long");
  Instruction instruction{.opcode = opcode, .compute = compute, .result = result};
  std::ranges::copy(operands, instruction.operands.begin());
  program_.code.push_back(instruction);
  return {*this, program_.inputs + static_cast<int>(program_.code.size()) - 1};
}

const Program& ProgramBuilder::finish(const Expr& value, DType dtype) {
  const int index =
      value.builder_ != nullptr ? value.index_ : constant(value.number_, compute_).index_;
  const bool is_last = !program_.code.empty() && program_.code.back().opcode != Opcode::constant &&
                       index == program_.inputs + std::ssize(program_.code) - 1;
  if (!is_last) add(Opcode::identity, compute_, dtype, {index});
  program_.code.back().result = dtype;
  return program_;
}

Program ProgramBuilder::extract(const Expr& value, DType dtype, Ints& inputs) const {
  std::bitset<Program::most_inputs + Program::most_instructions> needed;
  needed.set(value.index_);
  for (int i = value.index_; i >= program_.inputs; --i) {
    const Instruction& instruction = program_.code[i - program_.inputs];
    for (int k = 0; needed[i] && k < operand_count(instruction.opcode); ++k) {
      needed.set(instruction.operands[k]);
    }
  }
  const auto renumbered = [&](int index) {
    return static_cast<int>((needed << (needed.size() - index)).count());
  };
  ProgramBuilder part(op_, renumbered(program_.inputs), compute_);
  for (int i = 0; i <= value.index_; ++i) {
    if (!needed[i]) continue;
    if (i < program_.inputs) {
      inputs.push_back(i);
      continue;
    }
    Instruction instruction = program_.code[i - program_.inputs];
    for (std::uint8_t& operand : instruction.operands) operand = renumbered(operand);
    part.program_.code.push_back(instruction);
  }
  return part.finish({part, renumbered(value.index_)}, dtype);
}

Expr Expr::apply(Opcode opcode, const Expr& second, const Expr& third) const {
  return emit(opcode, false, {this, &second, &third});
}

Expr Expr::logic(Opcode opcode, const Expr& second) const {
  return emit(opcode, true, {this, &second, &second});
}

Expr Expr::rounded_to(DType dtype) const {
  return builder_->add(Opcode::identity, builder_->compute(), dtype, {index_});
}

Expr Expr::emit(Opcode opcode, bool as_logic, const std::array<const Expr*, 3>& operands) const {
  ProgramBuilder* builder = builder_;
  for (const Expr* operand : operands) builder = builder != nullptr ? builder : operand->builder_;
  const DType compute = as_logic ? bool_ : builder->compute();
  std::array<int, 3> indices{};
  for (int i = 0; i < operand_count(opcode); ++i) {
    const Expr& operand = *operands[i];
    indices[i] = operand.builder_ != nullptr ? operand.index_
                                             : builder->constant(operand.number_, compute).index_;
  }
  return builder->add(opcode, compute, is_comparison(opcode) ? bool_ : compute, indices);
}

}  // namespace tilewise
