#pragma once

// C++ operators for the elementwise ops. Either side may be a number.

#include <tilewise/ops/arithmetic.hpp>
#include <tilewise/ops/logic.hpp>

namespace tilewise {

template <class A, class B>
concept TensorOperands = (std::same_as<A, Tensor> && std::convertible_to<B, Value>) ||
                         (std::convertible_to<A, Value> && std::same_as<B, Tensor>);

#define TILEWISE_OPERATOR(symbol, op)              \
  template <class A, class B>                      \
    requires TensorOperands<A, B>                  \
  Tensor operator symbol(const A& a, const B& b) { \
    return op(a, b);                               \
  }
TILEWISE_OPERATOR(+, add)
TILEWISE_OPERATOR(-, sub)
TILEWISE_OPERATOR(*, mul)
TILEWISE_OPERATOR(/, div)
TILEWISE_OPERATOR(%, remainder)
TILEWISE_OPERATOR(&, bitwise_and)
TILEWISE_OPERATOR(|, bitwise_or)
TILEWISE_OPERATOR(^, bitwise_xor)
TILEWISE_OPERATOR(==, eq)
TILEWISE_OPERATOR(!=, ne)
TILEWISE_OPERATOR(<, lt)
TILEWISE_OPERATOR(<=, le)
TILEWISE_OPERATOR(>, gt)
TILEWISE_OPERATOR(>=, ge)
#undef TILEWISE_OPERATOR

inline Tensor operator-(const Tensor& a) { return neg(a); }
inline Tensor operator~(const Tensor& a) { return bitwise_not(a); }

inline Tensor operator+=(const Tensor& a, const Value& b) { return add(a, b, 1, a); }
inline Tensor operator-=(const Tensor& a, const Value& b) { return sub(a, b, 1, a); }
inline Tensor operator*=(const Tensor& a, const Value& b) { return mul(a, b, a); }
inline Tensor operator/=(const Tensor& a, const Value& b) { return div(a, b, std::nullopt, a); }

}  // namespace tilewise
