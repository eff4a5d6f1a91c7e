#pragma once

#include <tilewise/small_vector.hpp>

#include <cstdint>
#include <iosfwd>
#include <optional>

namespace tilewise {

using std::int64_t;

inline constexpr int max_rank = 32;

/// Dims, sizes or counts as a caller gives them, not yet checked.
using Ints = SmallVector<int64_t, 8>;

/// Some dims, or none given: `0`, `{0, -1}` or `std::nullopt`.
struct Dims : std::optional<Ints> {
  Dims(std::nullopt_t /*none*/ = std::nullopt) {}
  Dims(const Ints& dims) : optional(dims) {}
  Dims(std::initializer_list<int64_t> dims) : optional(Ints(dims)) {}
  Dims(int64_t dim) : optional(Ints{dim}) {}
};

namespace detail {

/// The sizes of a shape: at most `max_rank`, none negative, and with a product that fits 64 bits.
class Extents {
 public:
  using value_type = int64_t;
  using const_iterator = const int64_t*;

  Extents() = default;
  explicit Extents(const Ints& sizes);

  int rank() const { return static_cast<int>(sizes_.size()); }
  int64_t volume() const { return volume_; }
  const Ints& sizes() const { return sizes_; }
  const int64_t* begin() const { return sizes_.begin(); }
  const int64_t* end() const { return sizes_.end(); }

  /// The size of a dim. Negative dims count from the end.
  int64_t operator[](int64_t dim) const {
    if (dim < -rank() || dim >= rank()) [[unlikely]]
      reject(dim);
    return sizes_[static_cast<std::size_t>(dim < 0 ? dim + rank() : dim)];
  }

 private:
  [[noreturn]] void reject(int64_t dim) const;

  Ints sizes_;
  int64_t volume_ = 1;
};

std::ostream& operator<<(std::ostream& out, const Extents& extents);

}  // namespace detail

/// The logical shape of a tensor: the sizes that it was given.
class Shape : public detail::Extents {
 public:
  Shape() = default;
  Shape(const Ints& sizes) : Extents(sizes) {}
  Shape(std::initializer_list<int64_t> sizes) : Extents(Ints(sizes)) {}
  friend bool operator==(const Shape& a, const Shape& b) { return a.sizes() == b.sizes(); }
};

/// A shape rounded up to its layout's tiles. It does not convert to `Shape`, so that it cannot
/// stand in for one by mistake.
class PaddedShape : public detail::Extents {
 public:
  explicit PaddedShape(const Ints& sizes) : Extents(sizes) {}
  PaddedShape(std::initializer_list<int64_t> sizes) : Extents(Ints(sizes)) {}
  friend bool operator==(const PaddedShape& a, const PaddedShape& b) {
    return a.sizes() == b.sizes();
  }
};

}  // namespace tilewise
