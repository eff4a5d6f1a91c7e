// The part of the CUDA runtime that the backend calls, for two GPUs. New memory holds NaN. Under
// ASan the host cannot touch it. Copies wait in a queue until something depends on them.

#include "emulator.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#include <cstdint>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <new>
#include <string_view>

// NOLINTBEGIN(readability-identifier-naming): CUDA's own names.
struct CUevent_st {
  std::uint64_t copies_before = 0;
};
struct CUmemPoolHandle_st {
  int device;
};

namespace {

constexpr int gpu_count = 2;
constexpr std::size_t capacity = std::size_t{8} << 30;
constexpr std::align_val_t alignment{256};

struct Machine {
  struct Copy {
    void* to;
    const void* from;
    std::size_t bytes;
  };

  void run(std::uint64_t copies, const std::function<void()>& work) {
    const std::scoped_lock lock(mutex);
    set_reachable(true);
    for (; copies_done < copies && !queue.empty(); ++copies_done, queue.pop_front())
      std::memcpy(queue.front().to, queue.front().from, queue.front().bytes);
    work();
    set_reachable(false);
  }

  void set_reachable([[maybe_unused]] bool reachable) const {
#ifdef __SANITIZE_ADDRESS__
    for (const auto& [data, bytes] : allocations)
      reachable ? ASAN_UNPOISON_MEMORY_REGION(data, bytes) : ASAN_POISON_MEMORY_REGION(data, bytes);
#endif
  }

  bool holds(const void* data, std::size_t bytes) const {
    const auto after = allocations.upper_bound(static_cast<const std::byte*>(data));
    if (after == allocations.begin()) return false;
    const auto [start, size] = *std::prev(after);
    return static_cast<const std::byte*>(data) + bytes <= start + size;
  }

  std::mutex mutex;
  std::map<const std::byte*, std::size_t> allocations;
  std::deque<Copy> queue;
  std::uint64_t copies_done = 0;
  std::uint64_t downloaded = 0;
  cudaStream_t last_waiting = nullptr;
};

Machine& machine = *new Machine;
/// A context is the place of its GPU's number.
int contexts[gpu_count]{0, 1};
thread_local int* current = nullptr;

cudaError_t drain(std::uint64_t copies = UINT64_MAX) {
  machine.run(copies, [] {});
  return cudaSuccess;
}

template <class T>
cudaError_t give(T* place, std::type_identity_t<T> value) {
  *place = value;
  return cudaSuccess;
}

}  // namespace

void emulator::on_device(const std::function<void()>& work) { machine.run(UINT64_MAX, work); }

extern "C" {

/// What tests look at.
std::uint64_t emulator_downloaded_bytes() { return machine.downloaded; }
cudaStream_t emulator_last_waiting_stream() { return machine.last_waiting; }

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "invalid argument";
}
cudaError_t cudaDriverGetVersion(int* version) { return give(version, CUDART_VERSION); }
cudaError_t cudaGetDeviceCount(int* count) { return give(count, gpu_count); }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr /*attribute*/, int /*device*/) {
  return give(value, 9);
}
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** address, unsigned /*version*/,
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*result*/) {
  const auto get = +[](int** context) { return give(context, current); };
  const auto set = +[](int* context) { return give(&current, context); };
  return give(address, std::string_view(name) == "cuCtxGetCurrent" ? reinterpret_cast<void*>(get)
                                                                   : reinterpret_cast<void*>(set));
}
cudaError_t cudaSetDevice(int device) { return give(&current, contexts + device); }

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return give(pool, new CUmemPoolHandle_st{properties->location.id});
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*attribute*/,
                                    void* /*value*/) {
  return cudaSuccess;
}
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t /*pool*/, size_t /*kept*/) { return cudaSuccess; }
cudaError_t cudaMallocHost(void** data, size_t bytes) { return give(data, operator new(bytes)); }

cudaError_t cudaMallocFromPoolAsync(void** data, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t /*stream*/) {
  if (current == nullptr || pool->device != *current) return cudaErrorInvalidValue;
  if (bytes > capacity) return cudaErrorMemoryAllocation;
  *data = std::memset(operator new(bytes, alignment), 0xFF, bytes);
  machine.run(0, [&] { machine.allocations.emplace(static_cast<std::byte*>(*data), bytes); });
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* data, cudaStream_t /*stream*/) {
  emulator::on_device([&] {
    if (machine.allocations.erase(static_cast<std::byte*>(data)) == 0)
      emulator::fault("freeing what is not allocated");
    operator delete(data, alignment);
  });
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t /*stream*/) {
  const std::scoped_lock lock(machine.mutex);
  const bool downloads = kind == cudaMemcpyDeviceToHost;
  if (!machine.holds(downloads ? from : to, bytes)) return cudaErrorInvalidValue;
  machine.downloaded += downloads ? bytes : 0;
  machine.queue.push_back({to, from, bytes});
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return give(event, new CUevent_st);
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t /*stream*/) {
  const std::scoped_lock lock(machine.mutex);
  return give(&event->copies_before, machine.copies_done + machine.queue.size());
}
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return drain(event->copies_before); }
cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return drain(); }
cudaError_t cudaDeviceSynchronize() { return drain(); }
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  machine.last_waiting = stream;
  return drain(event->copies_before);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
