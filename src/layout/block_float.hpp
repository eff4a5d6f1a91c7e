#pragma once

// TT-NN's block floats. A tile is an exponent for each block of 16 elements, padded to 16 bytes,
// and then a code for each element: a sign, and a magnitude in units of 2^(exponent - 126 - bits).

#include <tilewise/dtype.hpp>
#include <tilewise/storage.hpp>

#include <array>

namespace tilewise {

inline constexpr int block_size = 16;

/// Finds and codes blocks. Offsets count elements from the start of the storage.
class BlockCodec {
 public:
  using Values = std::array<float, block_size>;

  BlockCodec(DType dtype, Layout layout, std::byte* data = nullptr);
  BlockCodec(DType dtype, const Storage& storage)
      : BlockCodec(dtype, storage.packing->layout, storage.data()) {}

  bool has_nibbles() const { return magnitude_bits_ == 3; }
  int magnitude_bits() const { return magnitude_bits_; }
  int64_t tile_elements() const { return int64_t{1} << tile_shift_; }
  int64_t tile_bytes() const { return tile_bytes_; }

  std::byte* exponent(int64_t offset) const { return tile(offset) + within(offset) / block_size; }
  /// Of two nibbles, the even element has the low one.
  std::byte* code(int64_t offset) const {
    return tile(offset) + header_bytes_ + (within(offset) >> (has_nibbles() ? 1 : 0));
  }

  float read(int64_t offset) const;
  /// Sets the block at `offset`.
  void write(int64_t offset, const Values& values) const;
  /// Sets one element without changing its block's exponent, unless that is 0.
  void write_beside(int64_t offset, float value) const;
  /// Zeros the bytes between a tile's exponents and its codes.
  void clear_gap(int64_t offset) const;

 private:
  std::byte* tile(int64_t offset) const { return data_ + (offset >> tile_shift_) * tile_bytes_; }
  int64_t within(int64_t offset) const { return offset & (tile_elements() - 1); }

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
