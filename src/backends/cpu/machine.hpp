#pragma once

#include "core/dtype_kinds.hpp"

namespace tilewise::cpu {

/// Identifies the instruction set in use, for the keys of plans that hold its kernels.
std::int64_t instruction_set_id();

/// The float32 lanes of a vector of the instruction set in use.
int vector_lanes();

/// The size of one core's L2 cache.
std::int64_t core_cache_bytes();

/// A job that reads and writes more bytes than this gains nothing from the caches, and writes
/// past them.
std::int64_t streaming_threshold();

}  // namespace tilewise::cpu
