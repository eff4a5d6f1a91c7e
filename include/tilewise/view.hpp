#pragma once

#include <tilewise/shape.hpp>

#include <array>

namespace tilewise {

/// How one logical axis steps through memory. Index `i` is at position `origin + step * i`. The
/// position is read as three digits, the lower two of `bits[0]` and `bits[1]` bits, and each digit
/// has a stride in elements. A plain axis has only the top digit, origin 0 and step 1.
struct Axis {
  int64_t extent = 1;
  int64_t origin = 0;
  int64_t step = 1;
  std::array<int64_t, 3> strides{};
  std::array<std::int32_t, 2> bits{};

  static Axis plain(int64_t extent, int64_t stride) {
    return {.extent = extent, .strides = {0, 0, extent > 1 ? stride : 0}};
  }

  constexpr bool is_plain() const { return bits[0] == 0; }
  /// The stride of a plain axis.
  constexpr int64_t stride() const { return strides[2]; }
  /// After this many positions the lower digits start again. At most 32.
  int64_t period() const { return int64_t{1} << (bits[0] + bits[1]); }

  constexpr int64_t offset(int64_t index) const {
    const int64_t position = origin + step * index;
    const int64_t low = position & ((1 << bits[0]) - 1);
    const int64_t middle = (position >> bits[0]) & ((1 << bits[1]) - 1);
    return low * strides[0] + middle * strides[1] + (position >> (bits[0] + bits[1])) * strides[2];
  }

  friend bool operator==(const Axis&, const Axis&) = default;
};

/// Maps logical indices to elements of a storage: `base` plus one `Axis::offset` for each axis.
struct View {
  int64_t base = 0;
  SmallVector<Axis, 6> axes;

  int rank() const { return static_cast<int>(axes.size()); }
  Ints extents() const;
  int64_t volume() const;

  /// Keeps `count` indices of `dim`: `start`, `start + step` and so on. Nothing is checked.
  void slice(int dim, int64_t start, int64_t count, int64_t step = 1);
  /// Keeps one index of `dim` and drops the axis. Nothing is checked.
  void select(int dim, int64_t index);

  friend bool operator==(const View&, const View&) = default;
};

}  // namespace tilewise
