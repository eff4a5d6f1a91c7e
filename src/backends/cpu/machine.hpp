#pragma once

#include <cstdint>

namespace tilewise::cpu {

/// Identifies the instruction set in use, for the keys of plans that hold its kernels.
std::int64_t instruction_set_id();

/// A job that reads and writes more bytes than this gains nothing from the caches, and writes
/// past them.
std::int64_t streaming_threshold();

}  // namespace tilewise::cpu
