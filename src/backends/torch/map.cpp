// An elementwise program runs one instruction at a time, each over the whole tensor. Whether ATen
// or `cpu` runs an instruction does not depend on its neighbours, so fusion changes no bit.

#include "backends/torch/opcodes.hpp"
#include "backends/torch/overrides.hpp"
#include "backends/torch/staged.hpp"
#include "core/parallel.hpp"

namespace tilewise::aten {
namespace {

using Arguments = std::array<const Operand*, 3>;

/// ATen widens a narrow dtype and rounds once, as we do, but only if all operands have it.
DType working_type(const Instruction& instruction, const Arguments& arguments) {
  const int first = instruction.opcode == Opcode::where ? 1 : 0;
  const DType narrow = arguments[first]->dtype;
  bool shared = narrow != bool_ && abi().dtypes[static_cast<int>(narrow)] &&
                compute_type(narrow) == instruction.compute &&
                (instruction.result == narrow || is_comparison(instruction.opcode));
  for (int i = first + 1; i < operand_count(instruction.opcode); ++i)
    shared = shared && arguments[i]->dtype == narrow;
  return shared ? narrow : instruction.compute;
}

void run_on_aten(const Operand& dst, Instruction instruction, const Arguments& arguments) {
  instruction.compute = working_type(instruction, arguments);
  std::array<std::optional<Staged>, 3> staged;
  Arguments viewable{};
  for (int i = 0; i < operand_count(instruction.opcode); ++i) {
    viewable[i] = &*staged[i].emplace(Staged::viewable(*arguments[i], instruction.operand_type(i)));
  }
  fill_as(dst, is_comparison(instruction.opcode) ? bool_ : instruction.compute,
          [&](const Operand& result) { apply(instruction.opcode, result, viewable); });
}

void run_on_cpu(const Operand& dst, Instruction instruction, const Arguments& arguments) {
  std::vector<Operand> inputs;
  for (int i = 0; i < operand_count(instruction.opcode); ++i) {
    inputs.push_back(*arguments[i]);
    instruction.operands[i] = i;
  }
  cpu::map(dst, {.inputs = static_cast<int>(inputs.size()), .code = {instruction}}, inputs);
}

/// The values of a program. Each is freed once its last reader has run.
class Evaluation {
 public:
  Evaluation(const Program& program, std::span<const Operand> inputs)
      : program_(program), inputs_(inputs) {
    for (const Instruction& instruction : program.code) {
      for (const int value : values_read(instruction)) ++readers_[value];
    }
  }

  void write_to(const Operand& dst) {
    for (const Instruction& instruction : program_.code) {
      if (instruction.opcode == Opcode::constant) {
        results_.emplace_back(
            Staged::repeated(instruction.constant.data(), instruction.result, dst.view.extents()));
      } else if (&instruction == &program_.code.back() && instruction.result == dst.dtype) {
        run(instruction, dst);
        return;
      } else {
        run(instruction, **results_.emplace_back(Staged::empty(dst.view, instruction.result)));
      }
    }
    cpu::copy_one(dst, **results_.back());
  }

 private:
  static std::span<const std::uint8_t> values_read(const Instruction& instruction) {
    return std::span(instruction.operands).first(operand_count(instruction.opcode));
  }

  void run(const Instruction& instruction, const Operand& dst) {
    Arguments arguments{};
    for (int i = 0; const int value : values_read(instruction)) {
      arguments[i++] =
          value < program_.inputs ? &inputs_[value] : &**results_[value - program_.inputs];
    }
    (runs(instruction) ? run_on_aten : run_on_cpu)(dst, instruction, arguments);
    for (const int value : values_read(instruction)) {
      if (--readers_[value] == 0 && value >= program_.inputs)
        results_[value - program_.inputs].reset();
    }
  }

  const Program& program_;
  std::span<const Operand> inputs_;
  std::vector<std::optional<Staged>> results_;
  std::array<std::uint8_t, Program::most_inputs + Program::most_instructions> readers_{};
};

}  // namespace

bool map(const Operand& dst, const Program& program, std::span<const Operand> inputs) {
  if (dst.view.volume() == 0 || std::ranges::none_of(program.code, runs)) return false;
  // Fusion changes the views and layouts that a function meets, so ATen's must serve them all.
  const bool viewable =
      can_view(dst) && std::ranges::all_of(inputs, [](const Operand& it) { return can_view(it); });
  if (!viewable && std::ranges::none_of(program.code, has_own_bits)) return false;
  const LongCall long_call(bytes_of(dst) * (program.inputs + std::ssize(program.code)));
  Evaluation(program, inputs).write_to(dst);
  return true;
}

}  // namespace tilewise::aten
