#pragma once

// TT-NN's block floats. A tile is an exponent for each block of 16 elements, padded to 16 bytes,
// and then a code for each element: a sign, and a magnitude in units of 2^(exponent - 126 - bits).

#include <tilewise/dtype.hpp>
#include <tilewise/storage.hpp>

#include <algorithm>
#include <array>
#include <bit>

namespace tilewise {

inline constexpr int block_size = 16;

/// Finds and codes blocks. Offsets count elements from the start of the storage.
class BlockCodec {
 public:
  using Values = std::array<float, block_size>;

  BlockCodec(DType dtype, Layout layout, std::byte* data = nullptr);
  BlockCodec(DType dtype, const Storage& storage)
      : BlockCodec(dtype, storage.packing->layout, storage.data()) {}

  constexpr bool has_nibbles() const { return magnitude_bits_ == 3; }
  constexpr int magnitude_bits() const { return magnitude_bits_; }
  constexpr int64_t tile_elements() const { return int64_t{1} << tile_shift_; }
  constexpr int64_t tile_bytes() const { return tile_bytes_; }

  constexpr std::byte* exponent(int64_t offset) const {
    return tile(offset) + within(offset) / block_size;
  }
  /// Of two nibbles, the even element has the low one.
  constexpr std::byte* code(int64_t offset) const {
    return tile(offset) + header_bytes_ + (within(offset) >> (has_nibbles() ? 1 : 0));
  }

  static constexpr std::uint32_t exponent_of(float value) {
    return std::bit_cast<std::uint32_t>(value) >> 23 & 0xFF;
  }

  /// The code of `value` in a block with the exponent `shared`.
  constexpr std::uint32_t encode(float value, std::uint32_t shared) const {
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t own = exponent_of(value);
    const std::uint32_t most = (1U << magnitude_bits_) - 1;
    std::uint32_t magnitude = own > shared ? most : 0;
    if (own != 0 && own <= shared) {
      // Bits that the alignment shifts out take no part in the rounding, which is to even.
      const std::uint32_t aligned = ((bits & 0x7FFFFF) | 0x800000) >> std::min(shared - own, 31U);
      const int dropped = 24 - magnitude_bits_;
      magnitude = std::min(
          most, (aligned + (1U << (dropped - 1)) - 1 + (aligned >> dropped & 1)) >> dropped);
    }
    return (magnitude != 0 ? bits >> 31 : 0) << magnitude_bits_ | magnitude;
  }

  constexpr float read(int64_t offset) const {
    const std::uint32_t bits =
        static_cast<std::uint32_t>(*code(offset)) >> (has_nibbles() ? offset % 2 * 4 : 0);
    const std::uint32_t magnitude = bits & ((1U << magnitude_bits_) - 1);
    // The magnitude as a float has the right fraction, and only its exponent is off.
    const int64_t wide =
        std::bit_cast<std::uint32_t>(static_cast<float>(magnitude)) +
        (static_cast<int64_t>(*exponent(offset)) - 126 - magnitude_bits_) * (1 << 23);
    const std::uint32_t sign = bits >> magnitude_bits_ << 31;
    return std::bit_cast<float>(
        sign | (magnitude == 0 || wide < 0 ? 0 : static_cast<std::uint32_t>(wide)));
  }
  /// Sets the block at `offset`.
  void write(int64_t offset, const Values& values) const;
  /// Sets one element without changing its block's exponent, unless that is 0.
  void write_beside(int64_t offset, float value) const;
  /// Zeros the bytes between a tile's exponents and its codes.
  constexpr void clear_gap(int64_t offset) const {
    for (int64_t i = tile_elements() / block_size; i < header_bytes_; ++i)
      tile(offset)[i] = std::byte{0};
  }

 private:
  constexpr std::byte* tile(int64_t offset) const {
    return data_ + (offset >> tile_shift_) * tile_bytes_;
  }
  constexpr int64_t within(int64_t offset) const { return offset & (tile_elements() - 1); }

  std::byte* data_;
  int magnitude_bits_;
  int tile_shift_;
  int64_t header_bytes_;
  int64_t tile_bytes_;
};

/// The bytes of `elements`, which for block floats are whole tiles of `layout`.
int64_t bytes_of(std::string_view op, int64_t elements, DType dtype, Layout layout);
/// The elements of `dtype` that a storage has room for.
int64_t capacity_of(const Storage& storage, DType dtype);

inline Packing packing_of(const Ints& sizes, Layout layout, bool is_clean) {
  return {layout, sizes.size() > 1 ? sizes[sizes.size() - 2] : 1, sizes.empty() ? 1 : sizes.back(),
          is_clean};
}

/// A bit for each element of the block at `offset` that is not padding.
unsigned logical_elements(const Packing& packing, int64_t offset);

}  // namespace tilewise
