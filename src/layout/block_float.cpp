#include "layout/block_float.hpp"

#include "core/arithmetic.hpp"
#include "core/check.hpp"

#include <bit>

namespace tilewise {
namespace {

using std::uint32_t;

uint32_t exponent_of(float value) { return std::bit_cast<uint32_t>(value) >> 23 & 0xFF; }

}  // namespace

BlockCodec::BlockCodec(DType dtype, Layout layout, std::byte* data)
    : data_(data),
      magnitude_bits_(dtype == bfloat8_b ? 7 : 3),
      tile_shift_(std::countr_zero<unsigned>(layout.tile_height() * layout.tile_width())),
      header_bytes_(round_up(tile_elements() / block_size, 16)),
      tile_bytes_(header_bytes_ + tile_elements() * (magnitude_bits_ + 1) / 8) {}

float BlockCodec::read(int64_t offset) const {
  const uint32_t bits =
      static_cast<uint32_t>(*code(offset)) >> (has_nibbles() ? offset % 2 * 4 : 0);
  const uint32_t magnitude = bits & ((1U << magnitude_bits_) - 1);
  // The magnitude as a float has the right fraction, and only its exponent is off.
  const int64_t wide =
      std::bit_cast<uint32_t>(static_cast<float>(magnitude)) +
      (static_cast<int64_t>(*exponent(offset)) - 126 - magnitude_bits_) * (1 << 23);
  const uint32_t sign = bits >> magnitude_bits_ << 31;
  return std::bit_cast<float>(sign |
                              (magnitude == 0 || wide < 0 ? 0 : static_cast<uint32_t>(wide)));
}

void BlockCodec::write(int64_t offset, const Values& values) const {
  uint32_t largest = 0;
  for (const float value : values) largest = std::max(largest, exponent_of(value));
  *exponent(offset) = static_cast<std::byte>(largest);
  std::fill(code(offset), code(offset + block_size - 1) + 1, std::byte{0});
  for (int i = 0; i < block_size; ++i) write_beside(offset + i, values[i]);
}

void BlockCodec::write_beside(int64_t offset, float value) const {
  const uint32_t own = exponent_of(value);
  if (*exponent(offset) == std::byte{0}) *exponent(offset) = static_cast<std::byte>(own);
  const auto shared = static_cast<uint32_t>(*exponent(offset));
  const uint32_t most = (1U << magnitude_bits_) - 1;
  uint32_t magnitude = own > shared ? most : 0;
  if (own != 0 && own <= shared) {
    // Bits that the alignment shifts out take no part in the rounding, which is to even.
    const uint32_t aligned =
        ((std::bit_cast<uint32_t>(value) & 0x7FFFFF) | 0x800000) >> std::min(shared - own, 31U);
    const int dropped = 24 - magnitude_bits_;
    magnitude =
        std::min(most, (aligned + (1U << (dropped - 1)) - 1 + (aligned >> dropped & 1)) >> dropped);
  }
  const uint32_t sign = magnitude != 0 ? std::bit_cast<uint32_t>(value) >> 31 : 0;
  const int place = has_nibbles() ? offset % 2 * 4 : 0;
  *code(offset) &= static_cast<std::byte>(~((2 * most + 1) << place));
  *code(offset) |= static_cast<std::byte>((sign << magnitude_bits_ | magnitude) << place);
}

void BlockCodec::clear_gap(int64_t offset) const {
  std::fill(tile(offset) + tile_elements() / block_size, tile(offset) + header_bytes_,
            std::byte{0});
}

int64_t bytes_of(std::string_view op, int64_t elements, DType dtype, Layout layout) {
  if (!is_block_float(dtype)) return checked_mul(op, elements, itemsize(dtype));
  if (!layout.is_tiled()) fail(op, "{} exists only in tiles, not in ROW_MAJOR", name(dtype));
  const BlockCodec codec(dtype, layout);
  return checked_mul(op, elements / codec.tile_elements(), codec.tile_bytes());
}

int64_t capacity_of(const Storage& storage, DType dtype) {
  const auto bytes = static_cast<int64_t>(storage.size());
  if (!is_block_float(dtype)) return bytes / itemsize(dtype);
  if (!storage.packing) return 0;
  const BlockCodec codec(dtype, storage.packing->layout);
  return bytes / codec.tile_bytes() * codec.tile_elements();
}

unsigned logical_elements(const Packing& packing, int64_t offset) {
  const Layout layout = packing.layout;
  const int64_t height = layout.tile_height();
  const int64_t width = layout.tile_width();
  const int64_t tile = offset / (height * width);
  const int64_t across = ceil_div(packing.columns, width);
  // What is left of the matrix from the tile's corner on, along the blocks and across them.
  int64_t along = packing.columns - tile % across * width;
  int64_t down = packing.rows - tile / across % ceil_div(packing.rows, height) * height;
  if (layout.is_transposed()) std::swap(along, down);
  const int64_t face_height = std::min<int64_t>(height, block_size);
  const int64_t faces_along = (layout.is_transposed() ? height : width) / block_size;
  const int64_t block = offset % (height * width) / block_size;
  const int64_t face = block / face_height;
  if (face / faces_along * face_height + block % face_height >= down) return 0;
  return (1U << std::clamp<int64_t>(along - face % faces_along * block_size, 0, block_size)) - 1;
}

}  // namespace tilewise
