#include "backends/cuda/gpu.hpp"

#include <tilewise/driver.hpp>

#include "core/check.hpp"

#include <pthread.h>

#include <numeric>

namespace tilewise::cuda {
namespace {

bool forked = false;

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
  if (forked) {
    fail<DeviceError>("cuda",
                      "CUDA cannot be used in a forked process once its parent has started it; "
                      "start processes with 'spawn'");
  }
  const int wanted = device.driver()->dlpack_device()[1];
  check(cudaGetDevice(&before_), "cudaGetDevice");
  changed_ = before_ != wanted;
  if (changed_) check(cudaSetDevice(wanted), "cudaSetDevice");
}

// A failure here is that of the whole device, and the next call reports it.
Current::~Current() {
  if (changed_) cudaSetDevice(before_);
}

bool is_forked() { return forked; }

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
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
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
