#pragma once

// Runs a kernel on the host: one block after another, and its threads as fibers that take turns.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA's own names.
#undef __shared__
#undef __grid_constant__
#undef __launch_bounds__
#define __shared__ static
#define __grid_constant__
#define __launch_bounds__(threads)

[[gnu::visibility("hidden")]] inline uint3 threadIdx, blockIdx, blockDim;
void __syncthreads();
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace emulator {

inline constexpr int most_threads = 1024;

void run_grid(unsigned blocks, unsigned threads, std::size_t shared_bytes,
              const std::function<void()>& kernel);
std::byte* shared_memory();

/// Runs `work` as the device would: after all that is queued, and with its memory in reach.
void on_device(const std::function<void()>& work);

/// For what a GPU would answer with a fault, a hang or a wrong result.
[[noreturn]] void fault(const char* cause);

/// Gives `look` every thread's value, once all threads of the block have come here.
template <class T, class Look>
void exchange(const T& own, const Look& look) {
  static T values[most_threads];
  values[threadIdx.x] = own;
  __syncthreads();
  look(values);
  __syncthreads();
}

}  // namespace emulator
