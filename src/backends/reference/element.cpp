#include "backends/reference/element.hpp"

#include "backends/scalar_ops.hpp"

namespace tilewise::reference {
namespace {

struct ApplyOnce {
  template <Opcode op, class T>
  static constexpr auto function() {
    return +[](std::byte* out, const std::array<Element, 3>& in) {
      scalar::apply<op, T>(out, in[0].bytes.data(), in[1].bytes.data(), in[2].bytes.data(), 0);
    };
  }
};

}  // namespace

ElementCast element_cast(DType to, DType from) {
  return visit_dtype(to, [&]<class To>() {
    return visit_dtype(from, []<class From>() -> ElementCast {
      if constexpr (std::is_same_v<To, From>) {
        return [](void* dst, const void* src) { std::memcpy(dst, src, sizeof(To)); };
      } else {
        return [](void* dst, const void* src) { store(dst, cast<To>(load<From>(src))); };
      }
    });
  });
}

Number evaluate(const Program& program, std::span<const Number> inputs) {
  SmallVector<Number, 16> values(inputs.begin(), inputs.end());
  for (const Instruction& instruction : program.code) {
    if (instruction.opcode == Opcode::constant) {
      values.push_back({instruction.constant.data(), instruction.result});
      continue;
    }
    std::array<Element, 3> operands;
    for (int i = 0; i < operand_count(instruction.opcode); ++i) {
      values[instruction.operands[i]].write(&operands[i], instruction.operand_type(i));
    }
    Element result;
    scalar::function_for<ApplyOnce>(instruction.opcode, instruction.compute)(result.bytes.data(),
                                                                             operands);
    values.push_back(Number(&result, scalar::applied_type(instruction)).to(instruction.result));
  }
  return values.back();
}

}  // namespace tilewise::reference
