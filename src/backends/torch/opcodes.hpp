#pragma once

// Which instructions ATen runs, and with which of its operators.

#include "backends/torch/handle.hpp"

namespace tilewise::aten {

/// Whether ATen does what the instruction means, with the same bits wherever an element lies.
bool runs(const Instruction& instruction);

/// Whether ATen runs it with a function of its own, whose last bit may differ from that of `cpu`.
bool has_own_bits(const Instruction& instruction);

/// Runs an opcode on operands that ATen can view. They have one dtype, but for a condition and for
/// the result of a comparison.
void apply(Opcode opcode, const Operand& dst, const std::array<const Operand*, 3>& operands);

}  // namespace tilewise::aten
