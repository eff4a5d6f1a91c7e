#include "distributed/shards.hpp"

#include <tilewise/ops/views.hpp>

#include "core/arithmetic.hpp"
#include "core/check.hpp"

#include <numeric>

namespace tilewise::distributed {

Range shard_range(int64_t extent, int64_t owners, int64_t index) {
  if (extent < 0 || index < 0 || index >= owners)
    fail("shard_range", "there is no shard {} of {} in {} indices", index, owners, extent);
  const int64_t most = ceil_div(extent, owners);
  const int64_t start = std::min(checked_mul("shard_range", index, most), extent);
  return {start, std::min(most, extent - start)};
}

Ints shard_sizes(int64_t extent, int64_t owners) {
  Ints sizes{shard_range(extent, owners, 0).size};
  for (int64_t i = 1; i < owners; ++i) sizes.push_back(shard_range(extent, owners, i).size);
  return sizes;
}

int64_t total(const Ints& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{0},
                         [](int64_t a, int64_t b) { return checked_add("shard", a, b); });
}

Range range_among(const Ints& sizes, int64_t index) {
  return {std::reduce(sizes.begin(), sizes.begin() + index), sizes[index]};
}

Range part_within(Range outer, Range other) {
  const auto inside = [&](int64_t at) {
    return std::clamp<int64_t>(at - outer.start, 0, outer.size);
  };
  const int64_t start = inside(other.start);
  return {start, inside(other.start + other.size) - start};
}

Tensor shard_of(const Tensor& whole, int64_t dim, int64_t owners, int64_t index) {
  const auto [start, size] = shard_range(whole.shape()[dim], owners, index);
  return narrow(whole, dim, start, size);
}

Ints resized(const Shape& shape, int64_t dim, int64_t size) {
  Ints sizes = shape.sizes();
  sizes[dim] = size;
  return sizes;
}

}  // namespace tilewise::distributed
