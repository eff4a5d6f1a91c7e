// Several vectors that go through each step of a formula together. A formula is one long chain of
// dependent steps, and a processor does not look far enough ahead to overlap whole chains.

#if defined(TILEWISE_PACK_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_PACK_INL
#undef TILEWISE_PACK_INL
#else
#define TILEWISE_PACK_INL
#endif

#include "backends/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE::math {

inline constexpr int pack_size = 4;

template <class Part>
struct Pack {
  Part parts[pack_size];
};

template <class T>
inline constexpr bool is_pack = false;
template <class Part>
inline constexpr bool is_pack<Pack<Part>> = true;

/// A single vector stands for itself in every part.
template <class T>
HWY_INLINE auto part_of(const T& value, int i) {
  if constexpr (is_pack<T>) {
    return value.parts[i];
  } else {
    return value;
  }
}

/// `function` of single vectors, or of each part if any operand is a pack.
template <class Function, class... Operands>
HWY_INLINE auto by_parts(const Function& function, const Operands&... operands) {
  if constexpr ((is_pack<Operands> || ...)) {
    Pack<decltype(function(part_of(operands, 0)...))> result;
    unrolled<pack_size>(
        [&](int i) TILEWISE_LAMBDA { result.parts[i] = function(part_of(operands, i)...); });
    return result;
  } else {
    return function(operands...);
  }
}

#define TILEWISE_BY_PARTS(name, highway_name)                                               \
  template <class... Operands>                                                              \
  HWY_INLINE auto name(const Operands&... operands) {                                       \
    return by_parts([](auto... each) TILEWISE_LAMBDA { return hn::highway_name(each...); }, \
                    operands...);                                                           \
  }
TILEWISE_BY_PARTS(mul_add, MulAdd)
TILEWISE_BY_PARTS(larger, Max)
TILEWISE_BY_PARTS(smaller, Min)
TILEWISE_BY_PARTS(magnitude, Abs)
TILEWISE_BY_PARTS(with_sign_of, CopySignToAbs)
TILEWISE_BY_PARTS(choose, IfThenElse)
TILEWISE_BY_PARTS(or_zero, IfThenElseZero)
#undef TILEWISE_BY_PARTS

#define TILEWISE_BY_PARTS(symbol)                                                     \
  template <class A, class B>                                                         \
    requires(is_pack<A> || is_pack<B>)                                                \
  HWY_INLINE auto operator symbol(const A& a, const B& b) {                           \
    return by_parts([](auto x, auto y) TILEWISE_LAMBDA { return x symbol y; }, a, b); \
  }
TILEWISE_BY_PARTS(+)
TILEWISE_BY_PARTS(-)
TILEWISE_BY_PARTS(*)
TILEWISE_BY_PARTS(/)
TILEWISE_BY_PARTS(<)
#undef TILEWISE_BY_PARTS

}  // namespace tilewise::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
