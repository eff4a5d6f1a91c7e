#include <tilewise/layout.hpp>

#include "core/check.hpp"

#include <bit>

namespace tilewise {

Layout Layout::tile(int64_t height, int64_t width, bool transpose) {
  if (height < 1 || height > 32 || !std::has_single_bit(static_cast<unsigned>(height)) ||
      (width != 16 && width != 32)) {
    fail("Tile", "the height must be 1, 2, 4, 8, 16 or 32 and the width 16 or 32, not {}x{}",
         height, width);
  }
  if (transpose && height < face_size) {
    fail("Tile", "a transposed tile needs a height of 16 or 32, not {}", height);
  }
  Layout layout;
  layout.height_ = static_cast<std::uint8_t>(height);
  layout.width_ = static_cast<std::uint8_t>(width);
  layout.transposed_ = transpose;
  return layout;
}

PaddedShape Layout::pad(const Shape& shape) const {
  Ints sizes = shape.sizes();
  while (sizes.size() < (is_tiled() ? 2U : 1U)) sizes.insert_at(0, 1);
  if (is_tiled()) {
    const auto round_up = [](int64_t& size, int64_t tile) {
      size = checked_add("padded_shape", size, -size & (tile - 1));
    };
    round_up(sizes[sizes.size() - 2], height_);
    round_up(sizes.back(), width_);
  }
  return PaddedShape(sizes);
}

std::ostream& operator<<(std::ostream& out, Layout layout) {
  if (!layout.is_tiled()) return out << "ROW_MAJOR";
  if (layout == Layout::tile()) return out << "TILE";
  return out << fmt::format("Tile({}, {}{})", layout.tile_height(), layout.tile_width(),
                            layout.is_transposed() ? ", transpose=True" : "");
}

}  // namespace tilewise
