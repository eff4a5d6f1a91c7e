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

/// Loads elements of type `T`, which is float32 or narrower, as float32.
template <class T, class D>
HWY_INLINE hn::Vec<D> load_floats(D d, const void* from) {
  if constexpr (std::is_same_v<T, float>) {
    return load_vector(d, from);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const auto narrow = load_vector(hn::Rebind<std::uint16_t, D>(), from);
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), narrow)));
  } else if constexpr (has_float16_casts) {
    return hn::PromoteTo(d, load_vector(hn::Rebind<hwy::float16_t, D>(), from));
  } else {
    float lanes[hn::MaxLanes(D())];
    for (std::size_t i = 0; i < hn::MaxLanes(d); ++i) {
      lanes[i] = cast<float>(load<T>(static_cast<const std::byte*>(from) + i * sizeof(T)));
    }
    return hn::LoadU(d, lanes);
  }
}

/// Rounds to bfloat16 as `cast` does. The result is in the upper half of each lane.
template <class D>
HWY_INLINE auto round_to_bfloat16(D /*d*/, hn::Vec<D> values) {
  const hn::RebindToUnsigned<D> du;
  const auto bits = hn::BitCast(du, values);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
  const auto rounded = hn::Add(hn::Add(bits, hn::Set(du, 0x7FFF)), odd);
  return hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(values)),
                        hn::Set(du, std::uint32_t{BFloat16::nan_bits} << 16), rounded);
}

/// Stores float32 as elements of type `T`, with the bits that `cast` gives.
template <class T, class D>
HWY_INLINE void store_floats(D d, void* to, hn::Vec<D> values) {
  if constexpr (std::is_same_v<T, float>) {
    store_vector(d, to, values);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const hn::Rebind<std::uint16_t, D> narrow;
    store_vector(narrow, to,
                 hn::TruncateTo(narrow, hn::ShiftRight<16>(round_to_bfloat16(d, values))));
  } else if constexpr (has_float16_casts) {
    const hn::Rebind<hwy::float16_t, D> narrow;
    store_vector(narrow, to, hn::DemoteTo(narrow, values));
  } else {
    float lanes[hn::MaxLanes(D())];
    hn::StoreU(values, d, lanes);
    for (std::size_t i = 0; i < hn::MaxLanes(d); ++i) {
      store(static_cast<std::byte*>(to) + i * sizeof(T), cast<T>(lanes[i]));
    }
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

template <class T>
using BitsOf = hwy::UnsignedFromSize<sizeof(T)>;

/// `load_floats` of the first `count` lanes. The others are zero.
template <class T, class D>
HWY_INLINE hn::Vec<D> load_floats(D d, const void* from, std::int64_t count) {
  const hn::Rebind<BitsOf<T>, D> bits;
  HWY_ALIGN BitsOf<T> padded[hn::MaxLanes(D())];
  hn::Store(load_prefix(bits, from, count * sizeof(T)), bits, padded);
  return load_floats<T>(d, padded);
}

template <class T, class D>
HWY_INLINE void store_floats(D d, void* to, hn::Vec<D> values, std::int64_t count) {
  const hn::Rebind<BitsOf<T>, D> bits;
  HWY_ALIGN BitsOf<T> padded[hn::MaxLanes(D())];
  store_floats<T>(d, padded, values);
  store_prefix(bits, to, hn::Load(bits, padded), count * sizeof(T));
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
