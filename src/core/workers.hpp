#pragma once

// The threads that share a job, which are oneTBB's.

#include "core/parallel.hpp"

namespace tilewise {

inline constexpr int most_threads = 1024;

/// As many as the process has cores.
int default_thread_count();

/// Whether this is a child of fork, which has none of the parent's workers, and may not call TBB
/// because they may have held its locks.
bool are_workers_lost();

/// Calls `body` on ranges that cover [0, pieces), with as many of `threads` as memory allows.
void run_on_workers(int threads, std::int64_t pieces, detail::RangeBody body, const void* context);

}  // namespace tilewise
