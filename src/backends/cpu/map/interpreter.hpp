#pragma once

#include "backends/cpu/map/kernels.hpp"

#include <span>

namespace tilewise::cpu {

/// Runs `program` on `count` elements of any dtypes, a block that fits L1 at a time. `out` is apart
/// from each input, or is that input. With `streams` it may be written past the caches.
void interpret(const Program& program, const Slot& out, std::span<const Slot> inputs, int64_t count,
               bool streams = false);

}  // namespace tilewise::cpu
