#pragma once

// Elementwise work as a short list of instructions, which backends interpret.

#include <tilewise/dtype.hpp>
#include <tilewise/small_vector.hpp>

namespace tilewise {

enum class Opcode : std::uint8_t {
  constant,
  // One operand.
  identity,
  neg,
  abs,
  bitwise_not,
  relu,
  // One operand, floats only.
  floor,
  ceil,
  round,
  trunc,
  sqrt,
  rsqrt,
  exp,
  exp2,
  expm1,
  log,
  log2,
  log10,
  log1p,
  sin,
  cos,
  tan,
  tanh,
  erf,
  sigmoid,
  silu,
  gelu,
  gelu_tanh,
  gelu_slope,  ///< The derivative of `gelu`.
  gelu_tanh_slope,
  // Two operands, floats only.
  div,
  atan2,
  // Two operands.
  add,
  sub,
  mul,
  floor_divide,
  trunc_divide,
  remainder,
  fmod,
  pow,
  maximum,
  minimum,
  bitwise_and,
  bitwise_or,
  bitwise_xor,
  shift_left,
  shift_right,
  // Two operands, with a bool result.
  eq,
  ne,
  lt,
  le,
  // A bool, then the values for true and for false.
  where,
};

inline constexpr int opcode_count = static_cast<int>(Opcode::where) + 1;

constexpr int operand_count(Opcode opcode) {
  if (opcode == Opcode::constant) return 0;
  if (opcode == Opcode::where) return 3;
  return opcode < Opcode::div ? 1 : 2;
}

constexpr bool is_comparison(Opcode opcode) { return opcode >= Opcode::eq && opcode <= Opcode::le; }

/// The dtype that arithmetic on `dtype` is done in: float32, float64, int32, int64 or uint64.
constexpr DType compute_type(DType dtype) {
  if (is_floating_point(dtype)) return dtype == float64 ? float64 : float32;
  if (dtype == uint64) return uint64;
  return dtype == int64 || dtype == uint32 ? int64 : int32;
}

struct Instruction {
  Opcode opcode = Opcode::constant;
  /// What the operands are cast to: a `compute_type`, or bool for logic.
  DType compute = float32;
  /// What the result is cast to.
  DType result = float32;
  /// Values are numbered: first the program's inputs, then its instructions.
  std::array<std::uint8_t, 3> operands{};
  /// The bytes of a constant, as an element of `result`.
  alignas(8) std::array<std::byte, 8> constant{};

  constexpr DType operand_type(int operand) const {
    return opcode == Opcode::where && operand == 0 ? bool_ : compute;
  }
  friend bool operator==(const Instruction&, const Instruction&) = default;
};

/// Its result is that of its last instruction.
struct Program {
  static constexpr int most_inputs = 7;
  static constexpr int most_instructions = 48;

  int inputs = 0;
  SmallVector<Instruction, 8> code;
};

}  // namespace tilewise
