#pragma once

#include <cstddef>

namespace tilewise {

/// Uninitialised memory aligned to a cache line. Throws `MemoryError`.
std::byte* allocate(std::size_t bytes);

/// `bytes` is the size that was asked of `allocate`.
void deallocate(std::byte* data, std::size_t bytes) noexcept;

/// Unmaps the freed buffers that are kept for reuse.
void release_cached_buffers();

}  // namespace tilewise
