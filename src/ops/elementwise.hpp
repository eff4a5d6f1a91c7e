#pragma once

// What all elementwise ops share: promotion, broadcasting, the output, and the gradient.

#include <tilewise/value.hpp>

#include "ops/expression.hpp"

namespace tilewise {

/// How an op treats dtypes.
struct Typing {
  enum class Takes : std::uint8_t {
    anything,
    numbers,    ///< not bool
    floats,     ///< floats only
    as_floats,  ///< integers and bools become float32
    bits,       ///< integers and bools
    integers,
  };
  Takes takes = Takes::anything;
  /// Numbers and tensors of rank 0 are rounded to the common dtype, not only to its compute type.
  bool exact = false;
  bool gives_bool = false;
  /// The leading arguments that are conditions, and take no part in promotion.
  int conditions = 0;
};

inline constexpr Typing on_anything{};
inline constexpr Typing on_numbers{.takes = Typing::Takes::numbers};
inline constexpr Typing on_floats{.takes = Typing::Takes::floats};
inline constexpr Typing as_floats{.takes = Typing::Takes::as_floats};
inline constexpr Typing on_bits{.takes = Typing::Takes::bits};
inline constexpr Typing on_integers{.takes = Typing::Takes::integers};
inline constexpr Typing selecting{.exact = true};
inline constexpr Typing comparing{.exact = true, .gives_bool = true};

/// The gradient of each argument. A number stands for none.
using Slopes = std::array<Expr, 3>;
/// Gets the result's gradient, the result, and the arguments.
using GradientFormula = std::function<Slopes(const Expr&, const Expr&, std::span<const Expr>)>;

/// One call of an elementwise op, from its checked arguments to its result.
class ElementwiseCall {
 public:
  ElementwiseCall(std::string_view op, const Typing& typing, std::span<const Value> values);

  /// Argument `index`, as the formula sees it.
  Expr argument(std::size_t index) { return argument(builder_, index); }
  Tensor run(const Expr& result, const Out& out, const GradientFormula& gradient);

 private:
  Expr argument(ProgramBuilder& builder, std::size_t index) const;
  Tensor run_plain(const Expr& result, const Out& out, const GradientFormula& gradient);

  std::string_view op_;
  Typing typing_;
  std::span<const Value> values_;
  DType result_;
  /// The same, unless that is a block float.
  DType common_;
  ProgramBuilder builder_;
  /// If any argument is block floats, `values_` refers to these.
  Tensors unpacked_;
  std::vector<Value> plain_values_;
};

/// For an op whose result is constant wherever it is continuous.
inline constexpr auto no_slope = [](const auto&... /*unused*/) { return Slopes{}; };

/// `formula` of the broadcast `values`, in one pass. `gradient(g, y, arguments...)` gives the
/// `Slopes`, or the one, from the gradient `g` of the result `y`. Only what it uses is saved.
template <std::size_t N, class Formula, class Gradient = decltype(no_slope)>
Tensor elementwise(std::string_view op, const Typing& typing, const Value (&values)[N],
                   const Out& out, const Formula& formula, const Gradient& gradient = no_slope) {
  ElementwiseCall call(op, typing, values);
  std::array<Expr, N> arguments;
  for (std::size_t i = 0; i < N; ++i) arguments[i] = call.argument(i);
  const auto slopes = [&gradient](const Expr& g, const Expr& y, std::span<const Expr> all) {
    return [&]<std::size_t... i>(std::index_sequence<i...>) {
      return Slopes{gradient(g, y, all[i]...)};
    }(std::make_index_sequence<N>());
  };
  return call.run(std::apply(formula, arguments), out, slopes);
}

/// Sets `dst` to `formula` of the broadcast `inputs`, computed as for its dtype. For the parts of
/// other ops, whose arguments are checked already.
template <std::size_t N, class Formula>
Tensor compute_into(const Tensor& dst, const Tensor (&inputs)[N], const Formula& formula) {
  ProgramBuilder builder("map", N, compute_type(dst.dtype()));
  std::array<Expr, N> arguments;
  std::vector<Operand> operands;
  for (std::size_t i = 0; i < N; ++i) {
    arguments[i] = builder.input(static_cast<int>(i));
    operands.emplace_back(inputs[i], repeated_view(inputs[i].view(), dst.shape().sizes()));
  }
  primitives::map(dst, builder.finish(std::apply(formula, arguments), dst.dtype()), operands);
  return dst;
}

}  // namespace tilewise
