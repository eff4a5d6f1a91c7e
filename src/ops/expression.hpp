#pragma once

// Writes a `Program` from an ordinary C++ expression.

#include "ops/support.hpp"

namespace tilewise {

class Expr;

/// Collects instructions that all compute in one type.
class ProgramBuilder {
 public:
  ProgramBuilder(std::string_view op, int inputs, DType compute) : op_(op), compute_(compute) {
    program_.inputs = inputs;
  }

  DType compute() const { return compute_; }
  Expr input(int index);
  Expr constant(const Scalar& value, DType dtype);
  Expr add(Opcode opcode, DType compute, DType result, std::array<int, 3> operands);
  /// The program that gives `value`, cast to `dtype`.
  const Program& finish(const Expr& value, DType dtype);
  /// The same with only what `value` needs. `inputs` is set to the numbers of those that are left.
  Program extract(const Expr& value, DType dtype, Ints& inputs) const;

 private:
  std::string_view op_;
  DType compute_;
  Program program_;
};

/// A value in a program that is being built, or a number that becomes one when it is used.
class Expr {
 public:
  Expr(ProgramBuilder& builder, int index) : builder_(&builder), index_(index) {}
  Expr(int number = 0) : number_(number) {}
  template <std::convertible_to<Scalar> Number>
  Expr(Number number) : number_(number) {}

  /// `opcode` on this value and the others, at least one of which is not a number.
  Expr apply(Opcode opcode, const Expr& second = 0, const Expr& third = 0) const;
  /// `apply` with the operands cast to bool.
  Expr logic(Opcode opcode, const Expr& second = 0) const;
  Expr rounded_to(DType dtype) const;
  bool is_number() const { return builder_ == nullptr; }
  bool is_float() const { return is_floating_point(builder_->compute()); }

 private:
  friend ProgramBuilder;
  Expr emit(Opcode opcode, bool as_logic, const std::array<const Expr*, 3>& operands) const;

  ProgramBuilder* builder_ = nullptr;
  int index_ = 0;
  Scalar number_ = 0;
};

/// A parameter of a formula.
using In = const Expr&;

inline Expr operator-(const Expr& a) { return a.apply(Opcode::neg); }
inline Expr operator+(const Expr& a, const Expr& b) { return a.apply(Opcode::add, b); }
inline Expr operator-(const Expr& a, const Expr& b) { return a.apply(Opcode::sub, b); }
inline Expr operator*(const Expr& a, const Expr& b) { return a.apply(Opcode::mul, b); }
inline Expr operator/(const Expr& a, const Expr& b) { return a.apply(Opcode::div, b); }
inline Expr operator<(const Expr& a, const Expr& b) { return a.apply(Opcode::lt, b); }
inline Expr operator>(const Expr& a, const Expr& b) { return b < a; }
inline Expr operator<=(const Expr& a, const Expr& b) { return a.apply(Opcode::le, b); }
inline Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
inline Expr operator&(const Expr& a, const Expr& b) { return a.logic(Opcode::bitwise_and, b); }
inline Expr equal(const Expr& a, const Expr& b) { return a.apply(Opcode::eq, b); }
inline Expr differs(const Expr& a, const Expr& b) { return a.apply(Opcode::ne, b); }
inline Expr choose(const Expr& condition, const Expr& a, const Expr& b) {
  return condition.apply(Opcode::where, a, b);
}
inline Expr sign_of(const Expr& x) { return (x > 0) - (x < 0); }
inline Expr clamped(const Expr& x, const Expr& low, const Expr& high) {
  return x.apply(Opcode::maximum, low).apply(Opcode::minimum, high);
}

/// A formula of one value that is one instruction, or of two.
template <Opcode opcode>
inline constexpr auto instruction =
    [](const Expr& first, const auto&... second) { return first.apply(opcode, second...); };

/// The program of `formula(x)`, computed as for `dtype` and giving `result`.
template <class Formula>
Program program_of(std::string_view op, DType dtype, DType result, const Formula& formula) {
  ProgramBuilder builder(op, 1, compute_type(dtype));
  return builder.finish(formula(builder.input(0)), result);
}

}  // namespace tilewise
