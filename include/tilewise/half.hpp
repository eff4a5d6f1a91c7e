#pragma once

#include <bit>
#include <cstdint>

namespace tilewise {

/// The upper half of a float32. Rounds to nearest, ties to even; every NaN becomes 0x7FC0.
struct BFloat16 {
  static constexpr std::uint16_t nan_bits = 0x7FC0;

  std::uint16_t bits;

  BFloat16() = default;
  constexpr explicit BFloat16(float value) : bits(round(std::bit_cast<std::uint32_t>(value))) {}
  constexpr explicit operator float() const {
    return std::bit_cast<float>(std::uint32_t{bits} << 16);
  }

 private:
  static constexpr std::uint16_t round(std::uint32_t wide) {
    if ((wide & 0x7FFFFFFF) > 0x7F800000) return nan_bits;
    return static_cast<std::uint16_t>((wide + 0x7FFF + ((wide >> 16) & 1)) >> 16);
  }
};

/// An IEEE 754 binary16. Conversions give the bits that x86's and Arm's instructions give.
struct Float16 {
  std::uint16_t bits;

  Float16() = default;
  constexpr explicit Float16(float value) : bits(round(std::bit_cast<std::uint32_t>(value))) {}
  constexpr explicit operator float() const {
    const std::uint32_t magnitude = bits & 0x7FFFU;
    std::uint32_t wide = (magnitude << 13) + exponent_gap;
    if (magnitude < 0x0400) {
      wide = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    }
    if (magnitude >= 0x7C00) wide |= magnitude > 0x7C00 ? 0x7FC00000 : 0x7F800000;
    return std::bit_cast<float>(wide | ((bits & 0x8000U) << 16));
  }

 private:
  static constexpr std::uint32_t exponent_gap = (127 - 15) << 23;

  static constexpr std::uint16_t round(std::uint32_t wide) {
    const std::uint32_t magnitude = wide & 0x7FFFFFFF;
    std::uint32_t narrow = (magnitude - exponent_gap + 0xFFF + ((magnitude >> 13) & 1)) >> 13;
    if (magnitude < std::bit_cast<std::uint32_t>(0x1p-14F)) {
      // One ulp of 0.5 is one binary16 subnormal step, so the addition does the rounding.
      narrow = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FF;
    }
    if (magnitude >= std::bit_cast<std::uint32_t>(0x1p16F)) narrow = 0x7C00;
    if (magnitude > 0x7F800000) narrow = 0x7E00 | ((magnitude >> 13) & 0x3FF);
    return static_cast<std::uint16_t>(narrow | ((wide >> 16) & 0x8000));
  }
};

}  // namespace tilewise
