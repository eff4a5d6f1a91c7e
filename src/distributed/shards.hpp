#pragma once

// Cutting tensors by the rules of sharding.

#include <tilewise/distributed/sharding.hpp>
#include <tilewise/tensor.hpp>

namespace tilewise::distributed {

int64_t total(const Ints& sizes);

/// The range of piece `index`, where pieces of `sizes` follow each other.
Range range_among(const Ints& sizes, int64_t index);

/// The indices that both have, counted from the start of `outer`.
Range part_within(Range outer, Range other);

/// `shard_range` of a dim, as a view.
Tensor shard_of(const Tensor& whole, int64_t dim, int64_t owners, int64_t index);

/// `shape` with another size in `dim`.
Ints resized(const Shape& shape, int64_t dim, int64_t size);

}  // namespace tilewise::distributed
