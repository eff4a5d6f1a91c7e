#include "backends/torch/opcodes.hpp"

#include "backends/torch/call.hpp"

namespace tilewise::aten {
namespace {

using enum Opcode;

enum class Use : std::uint8_t { never, always, floats, integers, function };

struct Kernel {
  Use use = Use::never;
  Operator op{};
};

// Those left out: `sqrt` is not correctly rounded; `rsqrt`, `exp2`, `sigmoid`, `silu`, `gelu`,
// `atan2` and `pow` of floats round one way in a vector and another in a loop's tail; the integer
// divisions trap on the lowest value over -1; and those of floats overflow on large quotients.
constexpr auto kernels = [] {
  std::array<Kernel, opcode_count> table;
  const auto set = [&](Opcode opcode, Use use, const char* name, const char* overload = "out") {
    table[static_cast<int>(opcode)] = {use, {name, overload}};
  };
  set(neg, Use::always, "aten::neg");
  set(abs, Use::always, "aten::abs");
  set(relu, Use::always, "aten::relu");
  set(floor, Use::floats, "aten::floor");
  set(ceil, Use::floats, "aten::ceil");
  set(round, Use::floats, "aten::round");
  set(trunc, Use::floats, "aten::trunc");
  set(exp, Use::function, "aten::exp");
  set(expm1, Use::function, "aten::expm1");
  set(log, Use::function, "aten::log");
  set(log2, Use::function, "aten::log2");
  set(log10, Use::function, "aten::log10");
  set(log1p, Use::function, "aten::log1p");
  set(sin, Use::function, "aten::sin");
  set(cos, Use::function, "aten::cos");
  set(tan, Use::function, "aten::tan");
  set(tanh, Use::function, "aten::tanh");
  set(erf, Use::function, "aten::erf");
  set(add, Use::floats, nullptr);
  set(sub, Use::floats, nullptr);
  set(mul, Use::always, "aten::mul");
  set(div, Use::floats, "aten::div");
  set(pow, Use::integers, "aten::pow", "Tensor_Tensor_out");
  set(maximum, Use::always, "aten::maximum");
  set(minimum, Use::always, "aten::minimum");
  set(bitwise_not, Use::integers, "aten::bitwise_not");
  set(bitwise_and, Use::integers, "aten::bitwise_and", "Tensor_out");
  set(bitwise_or, Use::integers, "aten::bitwise_or", "Tensor_out");
  set(bitwise_xor, Use::integers, "aten::bitwise_xor", "Tensor_out");
  set(shift_left, Use::integers, "aten::bitwise_left_shift", "Tensor_out");
  set(shift_right, Use::integers, "aten::bitwise_right_shift", "Tensor_out");
  set(eq, Use::always, "aten::eq", "Tensor_out");
  set(ne, Use::always, "aten::ne", "Tensor_out");
  set(lt, Use::always, "aten::lt", "Tensor_out");
  set(le, Use::always, "aten::le", "Tensor_out");
  set(where, Use::always, "aten::where", "self_out");
  return table;
}();

const Kernel& kernel_of(Opcode opcode) { return kernels[static_cast<int>(opcode)]; }

/// The dispatcher's ABI cannot pass the `alpha` of `add.out` and `sub.out`. The function that can
/// allocates its result, and its `alpha` is a double, which ATen refuses for integers.
void subtract(const Operand& dst, const Operand& a, const Operand& b, double alpha) {
  Handle result;
  abi().subtract(Handle(a).get(), Handle(b).get(), alpha, result.receiver());
  result.copy_to(dst);
}

}  // namespace

bool runs(const Instruction& instruction) {
  const Use use = kernel_of(instruction.opcode).use;
  if (use == Use::never || instruction.compute == uint64) return false;
  return use == Use::always || is_floating_point(instruction.compute) != (use == Use::integers);
}

bool has_own_bits(const Instruction& instruction) {
  return kernel_of(instruction.opcode).use == Use::function;
}

void apply(Opcode opcode, const Operand& dst, const std::array<const Operand*, 3>& operands) {
  const Operator op = kernel_of(opcode).op;
  const auto [a, b, c] = operands;
  if (opcode == add || opcode == sub) {
    subtract(dst, *a, *b, opcode == add ? -1 : 1);
  } else if (operand_count(opcode) == 1) {
    call(op, *a, dst);
  } else if (operand_count(opcode) == 2) {
    call(op, *a, *b, dst);
  } else {
    call(op, *a, *b, *c, dst);
  }
}

}  // namespace tilewise::aten
