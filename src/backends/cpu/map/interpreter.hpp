#pragma once

#include "backends/cpu/map/kernels.hpp"

#include <span>

namespace tilewise::cpu {

/// Runs `program` on `count` elements of any dtypes, a block that fits L1 at a time. `out` is apart
/// from each input, or is that input. With `streams` it may be written past the caches.
void interpret(const Program& program, const Slot& out, std::span<const Slot> inputs, int64_t count,
               bool streams = false);

/// The least length of rows on which `interpret_rows` can run the program, or 0 if there is none.
int64_t row_granule(const Program& program, const Slot& out, std::span<const Slot> inputs);

/// `interpret` on several rows, for the price of one call. A length that is no multiple of the
/// granule has its end computed twice, so `out` must then be apart from the inputs.
void interpret_rows(const Program& program, const Slot& out, std::span<const Slot> inputs,
                    int64_t rows, int64_t length, bool streams);

}  // namespace tilewise::cpu
