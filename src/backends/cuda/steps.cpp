#include "backends/cuda/steps.hpp"

#include "backends/scalar_ops.hpp"

#include <bitset>

namespace tilewise::cuda {
namespace {

using Kind = Step::Kind;

int source_count(const Step& step) {
  if (step.kind == Kind::apply) return operand_count(step.opcode);
  return step.kind == Kind::round ? 1 : 0;
}

std::uint64_t held_bits(const Instruction& constant) {
  std::uint64_t bits = 0;
  visit_dtype(constant.result, [&]<class T>() {
    using Held = ElementType<held_type(dtype_of<T>())>;
    store(&bits, cast<Held>(load<T>(constant.constant.data())));
  });
  return bits;
}

/// Sources have named steps until now. A step may write to a slot that it is the last to read.
void assign_slots(Steps& plan) {
  std::array<int, std::extent_v<decltype(plan.steps)>> last_reader{};
  for (int i = 0; i < plan.count; ++i) {
    for (int k = 0; k < source_count(plan.steps[i]); ++k) last_reader[plan.steps[i].sources[k]] = i;
  }
  last_reader[plan.result] = plan.count;
  std::bitset<UINT8_MAX> taken;
  for (int i = 0; i < plan.count; ++i) {
    Step& step = plan.steps[i];
    for (std::uint8_t& source : std::span(step.sources, source_count(step))) {
      const bool is_last = last_reader[source] == i;
      source = plan.steps[source].target;
      if (is_last) taken.reset(source);
    }
    while (taken[step.target]) ++step.target;
    taken[step.target] = last_reader[i] > i;
    plan.slots = std::max(plan.slots, step.target + 1);
  }
  plan.result = plan.steps[plan.result].target;
}

}  // namespace

Steps::Steps(const Program& program, DType stored, std::span<const primitives::Operand> inputs) {
  struct Held {
    std::uint8_t step;
    DType type;
  };
  const auto add = [&](const Step& step, DType type) {
    cell = std::max(cell, itemsize(type));
    steps[count] = step;
    return Held{static_cast<std::uint8_t>(count++), type};
  };
  const auto rounded = [&](Held value, DType dtype) {
    if (value.type == dtype) return value;
    return add({.kind = Kind::round, .type = value.type, .rounded = dtype, .sources = {value.step}},
               held_type(dtype));
  };

  SmallVector<Held, 16> values;
  for (std::uint8_t operand = 1; const primitives::Operand& input : inputs)
    values.push_back(add({.kind = Kind::load, .sources = {operand++}}, held_type(input.dtype)));
  for (std::uint8_t numbers = 0; const Instruction& instruction : program.code) {
    if (instruction.opcode == Opcode::constant) {
      constants[numbers] = held_bits(instruction);
      values.push_back(
          add({.kind = Kind::constant, .sources = {numbers++}}, held_type(instruction.result)));
      continue;
    }
    Step step{.kind = Kind::apply, .opcode = instruction.opcode, .type = instruction.compute};
    for (int k = 0; k < operand_count(step.opcode); ++k)
      step.sources[k] = rounded(values[instruction.operands[k]], instruction.operand_type(k)).step;
    const Held value = add(step, scalar::applied_type(instruction));
    const bool store_rounds = &instruction == &program.code.back() && instruction.result == stored;
    values.push_back(store_rounds ? value : rounded(value, instruction.result));
  }
  const Held last = values.back();
  result = (last.type == held_type(stored) ? last : rounded(last, stored)).step;
  assign_slots(*this);
}

}  // namespace tilewise::cuda
