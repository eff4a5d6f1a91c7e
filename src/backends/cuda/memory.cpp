// A GPU's memory, from a stream-ordered pool, and transfers through pinned buffers.

#include "backends/cuda/memory.hpp"

#include "backends/cuda/gpu.hpp"
#include "backends/cuda/overrides.hpp"
#include "core/arithmetic.hpp"
#include "core/check.hpp"
#include "core/parallel.hpp"

#include <cstring>
#include <mutex>

namespace tilewise::cuda {
namespace {

/// The host fills or empties one while the GPU moves the other.
struct PinnedBuffer {
  static constexpr std::size_t size = 8 * mib;

  void wait() const { check(cudaEventSynchronize(idle), "cudaEventSynchronize"); }
  void move(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) const {
    check(cudaMemcpyAsync(to, from, bytes, kind, cudaStreamLegacy), "cudaMemcpyAsync");
    check(cudaEventRecord(idle, cudaStreamLegacy), "cudaEventRecord");
  }

  void* data = nullptr;
  cudaEvent_t idle = nullptr;
};

/// One core cannot keep up with the bus.
void copy_on_host(void* to, const void* from, std::size_t bytes) {
  const auto size = static_cast<int64_t>(bytes);
  parallel_for(size, 2 * size, [&](int64_t begin, int64_t end) {
    std::memcpy(static_cast<std::byte*>(to) + begin, static_cast<const std::byte*>(from) + begin,
                end - begin);
  });
}

class Gpu final : public Driver {
 public:
  explicit Gpu(int number) : number_(number), name_(fmt::format("cuda:{}", number)) {}

  std::string_view name() const override { return name_; }

  std::byte* allocate(std::size_t bytes) override {
    const Current current = enter();
    void* data = nullptr;
    const auto attempt = [&] {
      return cudaMallocFromPoolAsync(&data, std::max<std::size_t>(bytes, 1), pool_,
                                     cudaStreamLegacy);
    };
    cudaError_t status = attempt();
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      empty_cache();
      status = attempt();
    }
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      fail<MemoryError>("allocate", "{} cannot give {} bytes ({:.1f} GiB)", name_, bytes,
                        static_cast<double>(bytes) / (1024 * mib));
    }
    check(status, "cudaMallocFromPoolAsync");
    return static_cast<std::byte*>(data);
  }

  // This fails only at exit, in a forked child, or after a fault that the next call reports.
  void deallocate(std::byte* data) noexcept override try {
    const Current current = enter();
    check(cudaFreeAsync(data, cudaStreamLegacy), "cudaFreeAsync");
  } catch (const std::exception&) {
    return;
  }

  void empty_cache() override {
    if (!is_started_ || is_forked()) return;
    const Current current = enter();
    check(cudaStreamSynchronize(cudaStreamLegacy), "cudaStreamSynchronize");
    check(cudaMemPoolTrimTo(pool_, 0), "cudaMemPoolTrimTo");
  }

  void upload(std::byte* dst, const std::byte* host, std::size_t bytes) override {
    const Current current = enter();
    // Waiting for a buffer would hold the host back to the GPU's pace.
    if (write_as_argument(Device(*this), dst, {host, bytes})) return;
    const LongCall long_call(parallel_bytes);
    const std::scoped_lock lock(buffers_mutex_);
    for (std::size_t done = 0; done < bytes; done += PinnedBuffer::size) {
      const std::size_t size = std::min(PinnedBuffer::size, bytes - done);
      std::swap(buffers_[0], buffers_[1]);
      buffers_[0].wait();
      copy_on_host(buffers_[0].data, host + done, size);
      buffers_[0].move(dst + done, buffers_[0].data, size, cudaMemcpyHostToDevice);
    }
  }

  void download(std::byte* host, const std::byte* src, std::size_t bytes) override {
    const Current current = enter();
    const LongCall long_call(parallel_bytes);
    const std::scoped_lock lock(buffers_mutex_);
    const auto request = [&](std::size_t first) {
      std::swap(buffers_[0], buffers_[1]);
      if (first >= bytes) return;
      buffers_[0].move(buffers_[0].data, src + first, std::min(PinnedBuffer::size, bytes - first),
                       cudaMemcpyDeviceToHost);
    };
    request(0);
    for (std::size_t done = 0; done < bytes; done += PinnedBuffer::size) {
      request(done + PinnedBuffer::size);
      buffers_[1].wait();
      copy_on_host(host + done, buffers_[1].data, std::min(PinnedBuffer::size, bytes - done));
    }
  }

  void synchronize() override {
    const Current current = enter();
    const LongCall long_call(parallel_bytes);
    check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
  }

  std::array<int, 2> dlpack_device() const override { return {dlpack_cuda, number_}; }
  // DLPack numbers streams by their handles, those of the two default streams too.
  std::intptr_t dlpack_stream() const override {
    return reinterpret_cast<std::intptr_t>(cudaStreamLegacy);
  }

  void precede(std::intptr_t stream) override {
    if (stream <= 0) fail("__dlpack__", "{} is not a CUDA stream; the default one is 1", stream);
    const Current current = enter();
    // If another thread records it again meanwhile, the stream only waits for longer.
    check(cudaEventRecord(exported_, cudaStreamLegacy), "cudaEventRecord");
    check(cudaStreamWaitEvent(std::bit_cast<cudaStream_t>(stream), exported_, 0),
          "cudaStreamWaitEvent");
  }

 private:
  static constexpr int dlpack_cuda = 2;

  Current enter() {
    if (!is_started_) start();
    return Current(Device(*this));
  }

  void start() {
    const Current current{Device(*this)};
    const std::scoped_lock lock(start_mutex_);
    if (is_started_) return;
    const auto make = [](cudaEvent_t& event) {
      check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreateWithFlags");
    };
    make(exported_);
    for (PinnedBuffer& buffer : buffers_) {
      make(buffer.idle);
      check(cudaMallocHost(&buffer.data, PinnedBuffer::size), "cudaMallocHost");
    }
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = number_;
    check(cudaMemPoolCreate(&pool_, &properties), "cudaMemPoolCreate");
    // By default, a pool gives its free memory back at every synchronisation.
    std::uint64_t keep = UINT64_MAX;
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &keep),
          "cudaMemPoolSetAttribute");
    is_started_ = true;
  }

  int number_;
  std::string name_;
  std::mutex start_mutex_;
  std::atomic<bool> is_started_ = false;
  cudaMemPool_t pool_ = nullptr;
  cudaEvent_t exported_ = nullptr;
  std::mutex buffers_mutex_;
  std::array<PinnedBuffer, 2> buffers_;
};

}  // namespace

std::unique_ptr<Driver> make_driver(int number) { return std::make_unique<Gpu>(number); }

}  // namespace tilewise::cuda
