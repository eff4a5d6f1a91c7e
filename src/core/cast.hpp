#pragma once

// The one definition of a cast between element types. Every backend gives these bits.

#include <tilewise/half.hpp>

#include "core/portable.hpp"

#include <cstring>
#include <limits>
#include <type_traits>

namespace tilewise {

template <class T>
inline constexpr bool is_half = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <class T>
constexpr bool is_nan(T value) {
  if constexpr (std::is_floating_point_v<T>) return __builtin_isnan(value);
  return false;
}

/// Truncates towards zero. NaN gives 0, and values out of range give the nearest limit.
template <class Integer, class Float>
[[gnu::always_inline]] constexpr Integer saturate(Float value) {
  using Limits = std::numeric_limits<Integer>;
  constexpr auto low = static_cast<Float>(Limits::min());
  constexpr Float above = static_cast<Float>(Integer{1} << (Limits::digits - 1)) * 2;
  const auto truncated = static_cast<Integer>(value > low && value < above ? value : Float{0});
  if (value <= low) return Limits::min();
  return value >= above ? Limits::max() : truncated;
}

template <class To, class From>
[[gnu::always_inline]] constexpr To cast(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (is_half<From>) {
    return cast<To>(static_cast<float>(value));
  } else if constexpr (is_half<To>) {
    return To(static_cast<float>(value));  // By way of float32, as PyTorch rounds.
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    // Narrow integers wrap, as in PyTorch, where -1.0 becomes the uint8 255.
    using Wide = std::conditional_t<(sizeof(To) < 4), std::int32_t, To>;
    return static_cast<To>(saturate<Wide>(value));
  } else {
    return static_cast<To>(value);
  }
}

/// Elements on a GPU are always aligned, and would otherwise be moved a byte at a time.
template <class T>
[[gnu::always_inline]] TILEWISE_PORTABLE inline void move_element(void* to, const void* from) {
#ifdef __CUDA_ARCH__
  struct __attribute__((may_alias)) Aligned {
    T value;
  };
  static_cast<Aligned*>(to)->value = static_cast<const Aligned*>(from)->value;
#else
  std::memcpy(to, from, sizeof(T));
#endif
}

/// Reads an element at any alignment. Any non-zero byte is a true bool.
template <class T>
[[gnu::always_inline]] TILEWISE_PORTABLE inline T load(const void* from) {
  if constexpr (std::is_same_v<T, bool>) {
    return load<std::uint8_t>(from) != 0;
  } else {
    T value;
    move_element<T>(&value, from);
    return value;
  }
}

template <class T>
[[gnu::always_inline]] TILEWISE_PORTABLE inline void store(void* to, T value) {
  move_element<T>(to, &value);
}

}  // namespace tilewise
