// What all kernels share on top of Highway. Compiled once for each instruction set.

#if defined(TILEWISE_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_SIMD_INL
#undef TILEWISE_SIMD_INL
#else
#define TILEWISE_SIMD_INL
#endif

#include <tilewise/dtype.hpp>

#include "core/cast.hpp"

#include <hwy/highway.h>

/// Goes after the parameters of a lambda that handles vectors.
#undef TILEWISE_LAMBDA
#define TILEWISE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
inline constexpr int max_lanes = HWY_MAX_BYTES / sizeof(T);

/// Hides where a pointer came from. GCC otherwise precomputes every address of an unrolled block
/// outside the loop, and spills them all.
template <class T>
HWY_INLINE T* opaque(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

/// Calls `step(0)` to `step(Count - 1)` with no loop, so that arrays of vectors stay in registers.
template <int Count, class Step>
HWY_INLINE void unrolled(const Step& step) {
  if constexpr (Count > 0) {
    unrolled<Count - 1>(step);
    step(Count - 1);
  }
}

template <class D>
HWY_INLINE hn::Vec<D> load_vector(D d, const void* from) {
  return hn::LoadU(d, static_cast<const hn::TFromD<D>*>(from));
}

template <class D>
HWY_INLINE void store_vector(D d, void* to, hn::Vec<D> vector) {
  hn::StoreU(vector, d, static_cast<hn::TFromD<D>*>(to));
}

// Elsewhere a masked access of bytes is slower than the scalar ones that it replaces.
inline constexpr bool has_byte_masks = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3;

// Highway 1.0.3 emulates float16 without infinities or rounding where the hardware lacks it.
inline constexpr bool has_float16_casts = !HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX2;

template <class T>
using BitsOf = hwy::UnsignedFromSize<sizeof(T)>;

/// The float32 values of `bits`, which are elements of type `T`: float32 or narrower.
template <class T, class D>
HWY_INLINE hn::Vec<D> widen(D d, hn::Vec<hn::Rebind<BitsOf<T>, D>> bits) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::BitCast(d, bits);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), bits)));
  } else if constexpr (has_float16_casts) {
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), bits));
  } else {
    T halves[hn::MaxLanes(D())];
    float lanes[hn::MaxLanes(D())];
    store_vector(hn::DFromV<decltype(bits)>(), halves, bits);
    for (std::size_t i = 0; i < hn::MaxLanes(d); ++i) lanes[i] = cast<float>(halves[i]);
    return hn::LoadU(d, lanes);
  }
}

/// The inverse of `widen`, with the bits that `cast` gives.
template <class T, class D>
HWY_INLINE auto narrow(D d, hn::Vec<D> values) {
  const hn::Rebind<BitsOf<T>, D> result;
  if constexpr (std::is_same_v<T, float>) {
    return hn::BitCast(result, values);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const hn::RebindToUnsigned<D> du;
    const auto bits = hn::BitCast(du, values);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
    const auto rounded = hn::ShiftRight<16>(bits + hn::Set(du, 0x7FFF) + odd);
    const auto is_nan = hn::RebindMask(du, hn::IsNaN(values));
    return hn::TruncateTo(result, hn::IfThenElse(is_nan, hn::Set(du, BFloat16::nan_bits), rounded));
  } else if constexpr (has_float16_casts) {
    return hn::BitCast(result, hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), values));
  } else {
    float lanes[hn::MaxLanes(D())];
    T halves[hn::MaxLanes(D())];
    hn::StoreU(values, d, lanes);
    for (std::size_t i = 0; i < hn::MaxLanes(d); ++i) halves[i] = cast<T>(lanes[i]);
    return load_vector(result, halves);
  }
}

/// `narrow` of two vectors into one. For bfloat16 this rounds in 16-bit lanes, at half the cost.
template <class T, class D>
HWY_INLINE auto narrow_pair(D d, hn::Vec<D> low, hn::Vec<D> high) {
  const hn::Repartition<std::uint16_t, D> d16;
  // The sum is NaN if either is, and in the rare case of opposite infinities.
  if (!std::is_same_v<T, BFloat16> || HWY_UNLIKELY(!hn::AllFalse(d, hn::IsNaN(low + high)))) {
    return hn::Combine(d16, narrow<T>(d, high), narrow<T>(d, low));
  }
  const auto kept = hn::ConcatOdd(d16, hn::BitCast(d16, high), hn::BitCast(d16, low));
  const auto lost = hn::ConcatEven(d16, hn::BitCast(d16, high), hn::BitCast(d16, low));
  const auto one = hn::Set(d16, 1);
  // An odd lowest bit tips a tie over.
  return hn::IfThenElse(hn::OrAnd(lost, kept, one) > hn::Set(d16, 0x8000), kept + one, kept);
}

template <class T, class D>
HWY_INLINE hn::Vec<D> load_floats(D d, const void* from) {
  return widen<T>(d, load_vector(hn::Rebind<BitsOf<T>, D>(), from));
}

template <class T, class D>
HWY_INLINE void store_floats(D d, void* to, hn::Vec<D> values) {
  store_vector(hn::Rebind<BitsOf<T>, D>(), to, narrow<T>(d, values));
}

/// `store_floats` of two vectors.
template <class T, class D>
HWY_INLINE void store_pair(D d, void* first, void* second, hn::Vec<D> low, hn::Vec<D> high) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    const hn::Rebind<std::uint16_t, D> half;
    const auto both = narrow_pair<T>(d, low, high);
    store_vector(half, first, hn::LowerHalf(half, both));
    store_vector(half, second, hn::UpperHalf(half, both));
  } else {
    store_floats<T>(d, first, low);
    store_floats<T>(d, second, high);
  }
}

using Floats = hn::ScalableTag<float>;
using FloatVec = hn::Vec<Floats>;
inline constexpr int float_lanes = max_lanes<float>;

HWY_INLINE FloatVec splat(float value) { return hn::Set(Floats(), value); }

/// The vector of bytes that starts with `bytes` at `from` and is zero after. It reads no further.
template <class D>
HWY_INLINE hn::Vec<D> load_prefix(D d, const void* from, std::size_t bytes) {
  const hn::Repartition<std::uint8_t, D> d8;
  if constexpr (has_byte_masks) {
    return hn::BitCast(
        d, hn::MaskedLoad(hn::FirstN(d8, bytes), d8, static_cast<const std::uint8_t*>(from)));
  } else {
    HWY_ALIGN std::uint8_t copy[hn::MaxLanes(decltype(d8)())] = {};
    std::memcpy(copy, from, bytes);
    return hn::BitCast(d, hn::Load(d8, copy));
  }
}

template <class D>
HWY_INLINE void store_prefix(D /*d*/, void* to, hn::Vec<D> vector, std::size_t bytes) {
  const hn::Repartition<std::uint8_t, D> d8;
  if constexpr (has_byte_masks) {
    hn::BlendedStore(hn::BitCast(d8, vector), hn::FirstN(d8, bytes), d8,
                     static_cast<std::uint8_t*>(to));
  } else {
    HWY_ALIGN std::uint8_t copy[hn::MaxLanes(decltype(d8)())];
    hn::Store(hn::BitCast(d8, vector), d8, copy);
    std::memcpy(to, copy, bytes);
  }
}

/// `load_floats` of the first `count` lanes. The others are zero.
template <class T, class D>
HWY_INLINE hn::Vec<D> load_floats(D d, const void* from, std::int64_t count) {
  return widen<T>(d, load_prefix(hn::Rebind<BitsOf<T>, D>(), from, count * sizeof(T)));
}

template <class T, class D>
HWY_INLINE void store_floats(D d, void* to, hn::Vec<D> values, std::int64_t count) {
  store_prefix(hn::Rebind<BitsOf<T>, D>(), to, narrow<T>(d, values), count * sizeof(T));
}

/// `Select::kernel<T>(args...)` for float32, bfloat16 or float16.
template <class Select, class... Args>
auto select_by_float(DType dtype, Args... args) {
  if (dtype == bfloat16) return Select::template kernel<BFloat16>(args...);
  if (dtype == float16) return Select::template kernel<Float16>(args...);
  return Select::template kernel<float>(args...);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
