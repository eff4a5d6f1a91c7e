// The loop that every copy kernel shares. Compiled once for each instruction set.

#if defined(TILEWISE_COPY_UNITS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_COPY_UNITS_INL
#undef TILEWISE_COPY_UNITS_INL
#else
#define TILEWISE_COPY_UNITS_INL
#endif

#include "backends/cpu/copy/step.hpp"
#include "backends/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

/// The `Kernel` that calls `Unit(step)(dst, src, ahead)` for each unit of a step. A `Unit` copies
/// what it needs from the step, as the compiler must assume that any store of bytes changes that.
/// With a `Length` that is known here, a unit's own loops fold away.
template <class Unit, int64_t Length = 0>
void for_each_unit(const Step& step, std::byte* dst, const std::byte* src, Lookahead& shared) {
  Unit unit(step);
  const Loop inner = step.inner;
  Lookahead ahead = shared;
  for (const Start start : step.starts) {
    std::byte* to = dst + start.dst;
    const std::byte* from = src + start.src;
    int64_t left = inner.count;
    if constexpr (Length > 0) {
      unit.length = Length;
      for (; left >= 4; left -= 4, to += 4 * inner.dst, from += 4 * inner.src) {
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) unit(to + i * inner.dst, from + i * inner.src, ahead);
      }
    }
    for (; left > 0; --left, to += inner.dst, from += inner.src) unit(to, from, ahead);
  }
  shared.next = ahead.next;
}

/// A unit that is `length` of something.
struct Sized {
  explicit Sized(const Step& step) : length(step.length) {}
  int64_t length;
};

/// `Select::kernel<T>(args...)` for the unsigned type `T` of `width` bytes.
template <class Select, class... Args>
Kernel select_by_width(int width, Args... args) {
  if (width == 1) return Select::template kernel<std::uint8_t>(args...);
  if (width == 2) return Select::template kernel<std::uint16_t>(args...);
  if (width == 4) return Select::template kernel<std::uint32_t>(args...);
  return Select::template kernel<std::uint64_t>(args...);
}

/// The kernel of `Unit<T, lanes>` with the most lanes that `length` fills, down to `Least`.
template <template <class, int> class Unit, class T, int Least, int Lanes = max_lanes<T>>
Kernel widest_kernel(int64_t length) {
  if constexpr (Lanes < Least) {
    return nullptr;
  } else {
    if constexpr (requires { Unit<T, Lanes>::often_one_vector; }) {
      if (length == Lanes) return for_each_unit<Unit<T, Lanes>, Lanes>;
    }
    if (length >= Lanes) return for_each_unit<Unit<T, Lanes>>;
    return widest_kernel<Unit, T, Least, Lanes / 2>(length);
  }
}

/// Calls `block(i)` on blocks of `Size` that cover `length >= Size`. The last may overlap.
template <int64_t Size, class Block>
HWY_INLINE void cover(int64_t length, const Block& block) {
  for (int64_t i = 0; i < length - Size; i += Size) block(i);
  block(length - Size);
}

/// `cover` with one copy of the code, for a block that is large.
template <int64_t Size, class Block>
HWY_INLINE void cover_compactly(int64_t length, const Block& block) {
  for (int64_t i = 0; i < length; i += Size) block(std::min(i, length - Size));
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
