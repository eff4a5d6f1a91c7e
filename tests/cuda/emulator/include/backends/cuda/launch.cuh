#pragma once

#include "backends/cuda/gpu.hpp"
#include "backends/cuda/grid.hpp"
#include "emulator.hpp"

namespace tilewise::cuda {

template <class... Parameters>
void launch(const Grid& grid, void (*kernel)(Parameters...),
            const std::type_identity_t<Parameters>&... arguments) {
  if (grid.blocks == 0) return;
  if (grid.blocks < 0 || grid.blocks > INT32_MAX || grid.threads < 1 ||
      grid.threads > most_threads || grid.shared_bytes > most_shared_bytes) {
    emulator::fault("the grid is out of bounds");
  }
  const Current current(grid.device);
  emulator::run_grid(grid.blocks, grid.threads, grid.shared_bytes, [&] { kernel(arguments...); });
}

using emulator::shared_memory;

}  // namespace tilewise::cuda
