#pragma once

#include "emulator.hpp"

#include <numeric>

namespace cub {

template <class T>
struct WarpReduce {
  struct TempStorage {};
  explicit WarpReduce(TempStorage& /*storage*/) {}

  /// As in CUB, only the first lane gets the total.
  template <class Merge>
  T Reduce(T own, Merge merge) {
    if (blockDim.x % 32 != 0) emulator::fault("a warp is not whole");
    emulator::exchange(own, [&](const T* all) {
      if (threadIdx.x % 32 == 0)
        own = std::accumulate(all + threadIdx.x + 1, all + threadIdx.x + 32, own, merge);
    });
    return own;
  }
};

}  // namespace cub
