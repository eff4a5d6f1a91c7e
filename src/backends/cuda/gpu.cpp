#include "backends/cuda/gpu.hpp"

#include <tilewise/driver.hpp>

#include "core/check.hpp"
#include "core/fork.hpp"

#include <cuda.h>

#include <numeric>

namespace tilewise::cuda {
namespace {

int started_at_depth = 0;

/// The runtime can name a thread's GPU only by making a context on it. The driver can do without.
struct Contexts {
  template <class Function>
  static Function* find(const char* name) {
    void* address = nullptr;
    check(cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault, nullptr),
          name);
    if (address == nullptr) fail<DeviceError>("cuda", "the driver has no {}", name);
    return reinterpret_cast<Function*>(address);
  }

  decltype(&cuCtxGetCurrent) get = find<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(&cuCtxSetCurrent) set = find<decltype(cuCtxSetCurrent)>("cuCtxSetCurrent");
};

const Contexts& contexts() {
  static const Contexts found;
  return found;
}

}  // namespace

void check(cudaError_t status, std::string_view call) {
  if (status == cudaSuccess) return;
  // It would otherwise be reported again by the next launch.
  cudaGetLastError();
  const std::string_view cause = cudaGetErrorString(status);
  if (status == cudaErrorMemoryAllocation) fail<MemoryError>("cuda", "{}: {}", call, cause);
  fail<DeviceError>("cuda", "{} has failed: {}", call, cause);
}

Current::Current(Device device) {
  if (is_forked()) {
    fail<DeviceError>("cuda",
                      "CUDA cannot be used in a forked process once its parent has started it; "
                      "start processes with 'spawn'");
  }
  if (const CUresult status = contexts().get(&before_); status != CUDA_SUCCESS)
    fail<DeviceError>("cuda", "cuCtxGetCurrent has failed with status {}",
                      static_cast<int>(status));
  check(cudaSetDevice(device.driver()->dlpack_device()[1]), "cudaSetDevice");
}

// A failure here is that of the whole driver, and the next call reports it.
// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has found the functions.
Current::~Current() { contexts().set(before_); }

bool is_forked() { return fork_depth() != started_at_depth; }

std::vector<int> find_gpus() {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  if (driver == 0) throw DeviceError("no NVIDIA driver is installed");
  if (driver / 1000 < CUDART_VERSION / 1000) {
    throw DeviceError(fmt::format("the driver is for CUDA {}, and this build needs {}",
                                  driver / 1000, CUDART_VERSION / 1000));
  }
  int count = 0;
  check(cudaGetDeviceCount(&count), "cudaGetDeviceCount");
  started_at_depth = fork_depth();
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::erase_if(numbers, [](int number) {
    int major = 0;
    check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, number),
          "cudaDeviceGetAttribute");
    return major < 8;
  });
  if (numbers.empty()) throw DeviceError("there is no GPU of compute capability 8.0 or above");
  return numbers;
}

}  // namespace tilewise::cuda
