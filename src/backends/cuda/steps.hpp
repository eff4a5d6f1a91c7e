#pragma once

// A `Program` as a GPU runs it: every cast is a step of its own, and values share a few slots.

#include <tilewise/primitives.hpp>

namespace tilewise::cuda {

/// The dtype that a slot holds values of `dtype` in.
constexpr DType held_type(DType dtype) { return dtype == bool_ ? bool_ : compute_type(dtype); }

template <DType dtype>
using ElementType = std::tuple_element_t<static_cast<int>(dtype), ElementTypes>;

struct Step {
  enum class Kind : std::uint8_t {
    load,      ///< from the operand `sources[0]`
    constant,  ///< number `sources[0]`
    round,     ///< from `type` to `rounded`
    apply,     ///< `opcode`, on operands of `type`
  };

  Kind kind;
  Opcode opcode;
  DType type;
  DType rounded;
  std::uint8_t target;
  std::uint8_t sources[3];
};

struct Steps {
  /// The inputs are the operands from 1 on.
  Steps(const Program& program, DType stored, std::span<const primitives::Operand> inputs);

  int count = 0;
  int slots = 0;
  /// The bytes of each element in a slot: 4 or 8.
  int cell = 4;
  /// The slot that ends up with the result, in the held type of the destination.
  int result = 0;
  std::uint64_t constants[Program::most_instructions]{};
  /// Each instruction may need three casts before it and one after.
  Step steps[Program::most_inputs + 5 * Program::most_instructions + 1]{};
};

}  // namespace tilewise::cuda
