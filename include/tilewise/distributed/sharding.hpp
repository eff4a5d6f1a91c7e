#pragma once

// Who owns which slice, and how the owners' values combine. Processes and meshes share these rules.

#include <tilewise/shape.hpp>

namespace tilewise::distributed {

/// The indices from `start` to before `start + size`.
struct Range {
  int64_t start = 0;
  int64_t size = 0;
};

/// What owner `index` of `owners` gets of `extent` indices. As in `chunk`, each gets
/// `ceil(extent / owners)` while they last, so the last shards may be short or empty.
Range shard_range(int64_t extent, int64_t owners, int64_t index);

/// The size of each owner's `shard_range`.
Ints shard_sizes(int64_t extent, int64_t owners);

/// The dim that a tensor is cut along, or none if each owner has all of it.
using Placement = std::optional<int64_t>;
inline constexpr Placement replicated;

/// Values combine in the order of their owners, in float32 or wider, and are rounded once.
enum class ReduceOp : std::uint8_t { sum, mean, prod, max, min };

}  // namespace tilewise::distributed
