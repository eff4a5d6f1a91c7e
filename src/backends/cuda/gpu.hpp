#pragma once

// What each call to CUDA needs. All work goes to the legacy default stream, as PyTorch's does.

#include <tilewise/device.hpp>

#include <cuda_runtime_api.h>

#include <vector>

struct CUctx_st;

namespace tilewise::cuda {

/// Throws a `DeviceError` that names `call`, unless it has succeeded.
void check(cudaError_t status, std::string_view call);

/// Makes a GPU this thread's current one, and then gives other libraries theirs back.
class Current {
 public:
  explicit Current(Device device);
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current();

 private:
  CUctx_st* before_ = nullptr;
};

/// Whether this is a child of a process that had started CUDA.
bool is_forked();

/// The numbers of the GPUs here. Throws a `DeviceError` that says why, if there is none.
std::vector<int> find_gpus();

}  // namespace tilewise::cuda
