// How fast this machine copies, on threads that are already spinning and memory already mapped.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <thread>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "machine_limits.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace limits::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void stream_copy(std::uint8_t* dst, const std::uint8_t* src, std::size_t bytes) {
  const hn::ScalableTag<std::uint8_t> d;
  for (std::size_t i = 0; i < bytes; i += hn::Lanes(d))
    hn::Stream(hn::Load(d, src + i), d, dst + i);
  hwy::FlushStream();
}

}  // namespace limits::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limits {

HWY_EXPORT(stream_copy);

/// The median seconds of `work(thread)` on all threads, which meet between repeats.
template <class Work>
double median_seconds(int threads, int repeats, const Work& work) {
  std::atomic<int> arrivals{0};
  std::vector<double> seconds;
  const auto run = [&](int thread) {
    for (int repeat = 1; repeat <= repeats + 1; ++repeat) {
      const auto start = std::chrono::steady_clock::now();
      work(thread);
      ++arrivals;
      while (arrivals < repeat * threads) {
      }
      if (thread > 0 || repeat == 1) continue;
      seconds.push_back(
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
  };
  std::vector<std::jthread> others;
  for (int thread = 1; thread < threads; ++thread) others.emplace_back(run, thread);
  run(0);
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

/// The faster of memcpy and a streaming copy. Both buffers are aligned to 64 bytes.
extern "C" double copy_seconds(std::uint8_t* dst, const std::uint8_t* src, std::size_t bytes,
                               int threads, int repeats) {
  const std::size_t share = bytes / threads / 64 * 64;
  const double plain = median_seconds(threads, repeats, [&](int thread) {
    std::memcpy(dst + thread * share, src + thread * share, share);
  });
  const double streamed = median_seconds(threads, repeats, [&](int thread) {
    HWY_DYNAMIC_DISPATCH(stream_copy)(dst + thread * share, src + thread * share, share);
  });
  return std::min(plain, streamed);
}

}  // namespace limits
#endif
