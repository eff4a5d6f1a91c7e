#pragma once

#include <tilewise/program.hpp>

#include <algorithm>

namespace tilewise {

/// Whether some values, such as huge angles, take many times as long as others. Such a program is
/// kept off padding, which may hold anything.
inline bool has_slow_values(const Program& program) {
  return std::ranges::any_of(program.code, [](const Instruction& it) {
    using enum Opcode;
    return (it.opcode >= sin && it.opcode <= tan) ||
           (it.opcode >= floor_divide && it.opcode <= pow);
  });
}

}  // namespace tilewise
