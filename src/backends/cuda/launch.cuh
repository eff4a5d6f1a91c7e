#pragma once

// The only syntax that a C++ compiler cannot read. Tests replace this file to run kernels on the
// host.

#include "backends/cuda/gpu.hpp"
#include "backends/cuda/grid.hpp"

namespace tilewise::cuda {

template <class... Parameters>
void launch(const Grid& grid, void (*kernel)(Parameters...),
            const std::type_identity_t<Parameters>&... arguments) {
  static_assert((sizeof(Parameters) + ...) <= most_argument_bytes);
  if (grid.blocks == 0) return;
  const Current current(grid.device);
  kernel<<<grid.blocks, grid.threads, grid.shared_bytes, cudaStreamLegacy>>>(arguments...);
  check(cudaGetLastError(), "launching a kernel");
}

/// The `shared_bytes` of this block.
__device__ inline std::byte* shared_memory() {
  extern __shared__ __align__(16) unsigned char bytes[];
  return reinterpret_cast<std::byte*>(bytes);
}

}  // namespace tilewise::cuda
