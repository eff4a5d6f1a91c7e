#pragma once

#include "emulator.hpp"

#include <numeric>

namespace cub {

template <class T, unsigned Threads>
struct BlockScan {
  struct TempStorage {};
  explicit BlockScan(TempStorage& /*storage*/) {}

  void ExclusiveSum(T own, T& before, T& total) {
    if (blockDim.x != Threads) emulator::fault("BlockScan is for another size of block");
    emulator::exchange(own, [&](const T* all) {
      before = std::accumulate(all, all + threadIdx.x, T{0});
      total = std::accumulate(all + threadIdx.x, all + Threads, before);
    });
  }
};

}  // namespace cub
