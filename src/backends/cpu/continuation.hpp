#pragma once

#include "backends/cpu/overrides.hpp"

namespace tilewise::cpu {

using primitives::Continuation;

/// Runs `then` on `part` of a result. `part_of` takes the same part of each other input.
template <class PartOf>
void continue_on(const Operand& part, const Continuation& then, const PartOf& part_of) {
  if (!then) return;
  std::vector<Operand> inputs{part};
  for (const Operand& input : then.inputs) inputs.push_back(part_of(input));
  cpu::map(part, *then.program, inputs);
}

}  // namespace tilewise::cpu
