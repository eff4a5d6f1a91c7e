#include "fusion/chain.hpp"

#include "layout/algebra.hpp"
#include "layout/selection.hpp"

namespace tilewise::fusion {
namespace {

/// The new number of each value of a program.
using Numbers = SmallVector<std::uint8_t, Program::most_inputs + Program::most_instructions>;

std::uint8_t number_of(std::vector<Source>& sources, const Source& source) {
  const auto index = std::ranges::find(sources, source) - sources.begin();
  if (index == std::ssize(sources)) sources.push_back(source);
  return static_cast<std::uint8_t>(index);
}

/// Appends `code`, whose inputs `numbers` has, and returns the number of its result. What is there
/// already is not computed again.
std::uint8_t append(Program& program, const Program& code, Numbers numbers, bool is_last) {
  for (const Instruction& original : code.code) {
    Instruction instruction = original;
    for (int i = 0; i < operand_count(instruction.opcode); ++i) {
      instruction.operands[i] = numbers[instruction.operands[i]];
    }
    const Instruction* same = std::ranges::find(program.code, instruction);
    if (is_last && &original == &code.code.back()) same = program.code.end();
    numbers.push_back(program.inputs + (same - program.code.begin()));
    if (same == program.code.end()) program.code.push_back(instruction);
  }
  return numbers.back();
}

}  // namespace

std::optional<Chain> Chain::joined(std::size_t index, const Chain& inner) const {
  Chain result;
  Numbers outer_numbers;
  Numbers inner_numbers;
  // The inputs before `index` keep their places.
  for (const Source& source : sources) {
    outer_numbers.push_back(source == sources[index] ? 0 : number_of(result.sources, source));
  }
  for (const Source& source : inner.sources)
    inner_numbers.push_back(number_of(result.sources, source));
  result.program.inputs = static_cast<int>(result.sources.size());
  const std::uint8_t value = append(result.program, inner.program, inner_numbers, false);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (sources[i] == sources[index]) outer_numbers[i] = value;
  }
  append(result.program, program, outer_numbers, true);
  const bool fits = result.program.inputs <= Program::most_inputs &&
                    result.program.code.size() <= Program::most_instructions;
  return fits ? std::optional(std::move(result)) : std::nullopt;
}

std::optional<Chain> Chain::for_part(const View& whole, const View& part) const {
  Chain result = *this;
  if (part == whole) return result;
  const std::optional<Selection> selection = Selection::find(whole, part);
  const bool reshapes = !selection && part.volume() == whole.volume() &&
                        reshape_view(whole, part.extents(), true) == part;
  for (Source& source : result.sources) {
    std::optional<View> view;
    if (selection) {
      view = selection->applied_to(source.view);
    } else if (source.view.axes == whole.axes) {
      view = part;
      view->base += source.view.base - whole.base;
    } else if (without_repeats(source.view).volume() == 1) {
      view = repeated_view({.base = source.view.base}, part.extents());
    } else if (reshapes) {
      view = reshape_view(source.view, part.extents(), true);
    }
    if (!view) return std::nullopt;
    source.view = *view;
  }
  return result;
}

void Chain::move_to_front(std::size_t index) {
  std::swap(sources[0], sources[index]);
  for (Instruction& instruction : program.code) {
    for (std::uint8_t& operand : instruction.operands) {
      if (operand == 0 || operand == index) operand = index - operand;
    }
  }
}

}  // namespace tilewise::fusion
