#include <tilewise/ops/creation.hpp>
#include <tilewise/ops/logic.hpp>

#include "core/dtype_kinds.hpp"
#include "ops/elementwise.hpp"
#include "ops/elementwise/fill_where.hpp"

namespace tilewise {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr Typing testing{.gives_bool = true};
constexpr Typing choosing{.exact = true, .conditions = 1};

template <Opcode opcode>
constexpr auto on_truth =
    [](In first, const auto&... second) { return first.logic(opcode, second...); };

}  // namespace

Tensor fill_where(std::string_view op, const Tensor& input, const Tensor& mask, const Value& value,
                  const Out& out) {
  if (value.tensor() != nullptr && value.tensor()->ndim() > 0) {
    fail(op, "the value must be a number or of rank 0, not of shape {}",
         text(value.tensor()->shape()));
  }
  if (mask.dtype() != bool_)
    fail<TypeError>(op, "the mask must be bool, not {}", name(mask.dtype()));
  // As an element of the input's dtype, the value cannot promote the result.
  const Element element = encode(
      op, value.tensor() != nullptr ? value.tensor()->item() : value.scalar(), input.dtype());
  const bool tracks = value.tensor() != nullptr && value.tensor()->requires_grad();
  const OptionalTensor tracked =
      tracks ? OptionalTensor(value.tensor()->to(input.dtype())) : std::nullopt;
  return elementwise(
      op, selecting,
      {input, mask,
       tracked ? Value(*tracked)
               : decode(&element, is_block_float(input.dtype()) ? float32 : input.dtype())},
      out, [](In x, In masked, In filler) { return choose(masked, filler, x); },
      [](In g, In, In, In masked, In) {
        return Slopes{choose(masked, 0, g), 0, choose(masked, g, 0)};
      });
}

Tensor eq(const Value& input, const Value& other, const Out& out) {
  return elementwise("eq", comparing, {input, other}, out, instruction<Opcode::eq>);
}

Tensor ne(const Value& input, const Value& other, const Out& out) {
  return elementwise("ne", comparing, {input, other}, out, instruction<Opcode::ne>);
}

Tensor lt(const Value& input, const Value& other, const Out& out) {
  return elementwise("lt", comparing, {input, other}, out, instruction<Opcode::lt>);
}

Tensor le(const Value& input, const Value& other, const Out& out) {
  return elementwise("le", comparing, {input, other}, out, instruction<Opcode::le>);
}

Tensor gt(const Value& input, const Value& other, const Out& out) {
  return elementwise("gt", comparing, {input, other}, out, [](In a, In b) { return b < a; });
}

Tensor ge(const Value& input, const Value& other, const Out& out) {
  return elementwise("ge", comparing, {input, other}, out,
                     [](In a, In b) { return b.apply(Opcode::le, a); });
}

Tensor isnan(const Tensor& input, const Out& out) {
  return elementwise("isnan", testing, {input}, out, [](In x) { return differs(x, x); });
}

Tensor isinf(const Tensor& input, const Out& out) {
  return elementwise("isinf", testing, {input}, out, [](In x) {
    return x.is_float() ? equal(x.apply(Opcode::abs), infinity) : differs(x, x);
  });
}

Tensor isfinite(const Tensor& input, const Out& out) {
  return elementwise("isfinite", testing, {input}, out, [](In x) {
    return x.is_float() ? x.apply(Opcode::abs) < infinity : equal(x, x);
  });
}

Tensor logical_and(const Value& input, const Value& other, const Out& out) {
  return elementwise("logical_and", testing, {input, other}, out, on_truth<Opcode::bitwise_and>);
}

Tensor logical_or(const Value& input, const Value& other, const Out& out) {
  return elementwise("logical_or", testing, {input, other}, out, on_truth<Opcode::bitwise_or>);
}

Tensor logical_xor(const Value& input, const Value& other, const Out& out) {
  return elementwise("logical_xor", testing, {input, other}, out, on_truth<Opcode::bitwise_xor>);
}

Tensor logical_not(const Tensor& input, const Out& out) {
  return elementwise("logical_not", testing, {input}, out, on_truth<Opcode::bitwise_not>);
}

Tensor bitwise_and(const Value& input, const Value& other, const Out& out) {
  return elementwise("bitwise_and", on_bits, {input, other}, out, instruction<Opcode::bitwise_and>);
}

Tensor bitwise_or(const Value& input, const Value& other, const Out& out) {
  return elementwise("bitwise_or", on_bits, {input, other}, out, instruction<Opcode::bitwise_or>);
}

Tensor bitwise_xor(const Value& input, const Value& other, const Out& out) {
  return elementwise("bitwise_xor", on_bits, {input, other}, out, instruction<Opcode::bitwise_xor>);
}

Tensor bitwise_not(const Tensor& input, const Out& out) {
  return elementwise("bitwise_not", on_bits, {input}, out, instruction<Opcode::bitwise_not>);
}

Tensor bitwise_left_shift(const Value& input, const Value& other, const Out& out) {
  return elementwise("bitwise_left_shift", on_integers, {input, other}, out,
                     instruction<Opcode::shift_left>);
}

Tensor bitwise_right_shift(const Value& input, const Value& other, const Out& out) {
  return elementwise("bitwise_right_shift", on_integers, {input, other}, out,
                     instruction<Opcode::shift_right>);
}

Tensor where(const Tensor& condition, const Value& input, const Value& other, const Out& out) {
  return elementwise("where", choosing, {condition, input, other}, out, choose,
                     [](In g, In, In chosen, In, In) {
                       return Slopes{0, choose(chosen, g, 0), choose(chosen, 0, g)};
                     });
}

Tensor masked_fill(const Tensor& input, const Tensor& mask, const Value& value, const Out& out) {
  return fill_where("masked_fill", input, mask, value, out);
}

Tensor nan_to_num(const Tensor& input, double nan, std::optional<double> posinf,
                  std::optional<double> neginf, const Out& out) {
  return elementwise(
      "nan_to_num", on_anything, {input}, out,
      [&](In x) {
        if (!x.is_float()) return x;
        const double largest = largest_finite(input.dtype());
        const Expr bounded =
            !posinf && !neginf ? clamped(x, -largest, largest)
                               : choose(equal(x, infinity), posinf.value_or(largest),
                                        choose(equal(x, -infinity), neginf.value_or(-largest), x));
        return choose(differs(x, x), nan, bounded);
      },
      [](In g, In, In x) { return g * (x.apply(Opcode::abs) < infinity); });
}

}  // namespace tilewise
