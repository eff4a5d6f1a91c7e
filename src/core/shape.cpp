#include <tilewise/shape.hpp>

#include "core/check.hpp"

namespace tilewise::detail {

Extents::Extents(const Ints& sizes) : sizes_(sizes), volume_(checked_volume("shape", sizes)) {}

void Extents::reject(int64_t dim) const {
  fail<IndexError>("shape", "dim {} is out of range for shape {}", dim, text(sizes_));
}

std::ostream& operator<<(std::ostream& out, const Extents& extents) {
  return out << text(extents.sizes());
}

}  // namespace tilewise::detail
