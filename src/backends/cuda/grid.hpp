#pragma once

#include <tilewise/device.hpp>

#include "core/arithmetic.hpp"

#include <algorithm>

namespace tilewise::cuda {

inline constexpr int warp_size = 32;
inline constexpr int most_threads = 256;
inline constexpr int most_shared_bytes = 48 * kib;
inline constexpr int most_argument_bytes = 4 * kib;
/// Enough to fill any GPU. It is fixed, so that the order of a sum depends on the shape alone.
inline constexpr int ample_blocks = 2048;

struct Grid {
  Device device;
  std::int64_t blocks;
  int threads = most_threads;
  int shared_bytes = 0;

  /// A thread for each of `count` items.
  static Grid covering(Device device, std::int64_t count, int threads = most_threads) {
    threads = std::clamp<std::int64_t>(count, 1, threads);
    return {device, ceil_div(count, threads), threads};
  }
};

}  // namespace tilewise::cuda
