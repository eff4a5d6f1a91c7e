#pragma once

#include <tilewise/program.hpp>

#include <algorithm>

namespace tilewise {

/// Whether some values, such as huge angles, take many times as long as others. Such a program is
/// kept off padding, which may hold anything.
inline bool has_slow_values(const Program& program) {
  using enum Opcode;
  constexpr std::array slow{sin, cos, tan, floor_divide, trunc_divide, remainder, fmod, pow};
  return std::ranges::find_first_of(program.code, slow, {}, &Instruction::opcode) !=
         program.code.end();
}

}  // namespace tilewise
