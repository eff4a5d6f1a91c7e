#include "layout/block_float.hpp"

#include "core/arithmetic.hpp"
#include "core/check.hpp"

#include <bit>

namespace tilewise {

using std::uint32_t;

BlockCodec::BlockCodec(DType dtype, Layout layout, std::byte* data)
    : data_(data),
      magnitude_bits_(dtype == bfloat8_b ? 7 : 3),
      tile_shift_(std::countr_zero<unsigned>(layout.tile_height() * layout.tile_width())),
      header_bytes_(round_up(tile_elements() / block_size, 16)),
      tile_bytes_(header_bytes_ + tile_elements() * (magnitude_bits_ + 1) / 8) {}

void BlockCodec::write(int64_t offset, const Values& values) const {
  uint32_t largest = 0;
  for (const float value : values) largest = std::max(largest, exponent_of(value));
  *exponent(offset) = static_cast<std::byte>(largest);
  std::fill(code(offset), code(offset + block_size - 1) + 1, std::byte{0});
  for (int i = 0; i < block_size; ++i) write_beside(offset + i, values[i]);
}

void BlockCodec::write_beside(int64_t offset, float value) const {
  std::byte& shared = *exponent(offset);
  if (shared == std::byte{0}) shared = static_cast<std::byte>(exponent_of(value));
  const int place = has_nibbles() ? offset % 2 * 4 : 0;
  *code(offset) &= static_cast<std::byte>(~(((2U << magnitude_bits_) - 1) << place));
  *code(offset) |= static_cast<std::byte>(encode(value, static_cast<uint32_t>(shared)) << place);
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
