#pragma once

#include <tilewise/shape.hpp>

#include <iosfwd>

namespace tilewise {

/// The order of a tensor's elements in memory: row-major, or tiles over the last two dims.
class Layout {
 public:
  /// Tiles are made of faces that are this wide, and this high unless the tile is lower.
  static constexpr int face_size = 16;
  static constexpr int default_tile_size = 32;

  static constexpr Layout row_major() { return {}; }
  /// TT-NN's tiles: a height of 1, 2, 4, 8, 16 or 32 and a width of 16 or 32. `transpose` stores
  /// each tile column by column, and needs a height of 16 or 32.
  static Layout tile(int64_t height = default_tile_size, int64_t width = default_tile_size,
                     bool transpose = false);

  bool is_tiled() const { return width_ > 1; }
  int tile_height() const { return height_; }
  int tile_width() const { return width_; }
  bool is_transposed() const { return transposed_; }

  /// The shape that a dense tensor of this layout takes up.
  PaddedShape pad(const Shape& shape) const;

  friend bool operator==(Layout, Layout) = default;

 private:
  std::uint8_t height_ = 1;
  std::uint8_t width_ = 1;
  bool transposed_ = false;
};

std::ostream& operator<<(std::ostream& out, Layout layout);

}  // namespace tilewise
