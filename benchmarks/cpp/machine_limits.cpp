// How fast this machine moves bytes and multiplies, on threads that are already spinning and memory
// already mapped.

#include <algorithm>
#include <array>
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

/// Reads `Inputs` buffers that are `gap` apart, and writes their combination: not at all, through
/// the caches, or past them.
template <int Inputs, int Writes>
void pass(std::uint8_t* dst, const std::uint8_t* src, std::size_t gap, std::size_t bytes) {
  const hn::ScalableTag<std::uint8_t> d;
  auto all = hn::Zero(d);
#pragma GCC unroll 4
  for (std::size_t i = 0; i < bytes; i += hn::Lanes(d)) {
    auto value = hn::Load(d, src + i);
    if (Inputs == 2) value = hn::Xor(value, hn::Load(d, src + gap + i));
    if (Writes == 0) all = hn::Xor(all, value);
    if (Writes == 1) hn::Store(value, d, dst + i);
    if (Writes == 2) hn::Stream(value, d, dst + i);
  }
  if (Writes == 0) hn::Store(all, d, dst);
  hwy::FlushStream();
}

void run_pass(int inputs, int writes, std::uint8_t* dst, const std::uint8_t* src, std::size_t gap,
              std::size_t bytes) {
  constexpr std::array passes{pass<1, 0>, pass<1, 1>, pass<1, 2>,
                              pass<2, 0>, pass<2, 1>, pass<2, 2>};
  passes[3 * (inputs - 1) + writes](dst, src, gap, bytes);
}

/// Returns the operations done, and leaves a sum in `result` so that they are not optimised away.
double multiply_adds(float* result) {
  constexpr int chains = 12;
  constexpr int turns = 200'000;
  const hn::ScalableTag<float> d;
  const auto factor = hn::Set(d, *result);
  hn::Vec<decltype(d)> sums[chains];
  for (int i = 0; i < chains; ++i) sums[i] = hn::Set(d, static_cast<float>(i));
  for (int turn = 0; turn < turns; ++turn) {
#pragma GCC unroll 12
    for (auto& sum : sums) sum = hn::MulAdd(factor, factor, sum);
  }
  for (const auto& sum : sums) *result += hn::GetLane(sum);
  return 2.0 * chains * turns * static_cast<double>(hn::Lanes(d));
}

}  // namespace limits::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limits {

HWY_EXPORT(run_pass);
HWY_EXPORT(multiply_adds);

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

/// The fastest way to read one or two inputs of `bytes` each, which follow each other at `src`, and
/// if `writes` to write as many. The buffers are aligned to 64 bytes, and so is `bytes`.
extern "C" double memory_seconds(std::uint8_t* dst, const std::uint8_t* src, std::size_t bytes,
                                 int inputs, int writes, int threads, int repeats) {
  const std::size_t share = bytes / threads / 64 * 64;
  const auto time = [&](int stores) {
    return median_seconds(threads, repeats, [&](int thread) {
      if (inputs == 1 && stores == 1) {
        std::memcpy(dst + thread * share, src + thread * share, share);
      } else {
        HWY_DYNAMIC_DISPATCH(run_pass)(inputs, stores, dst + thread * share, src + thread * share,
                                       bytes, share);
      }
    });
  };
  return writes != 0 ? std::min(time(1), time(2)) : time(0);
}

/// The peak of float32 operations a second.
extern "C" double peak_flops(int threads) {
  std::atomic<double> operations = 0;
  const double seconds = median_seconds(threads, 5, [&](int /*thread*/) {
    float result = 1e-3F;
    operations = HWY_DYNAMIC_DISPATCH(multiply_adds)(&result);
  });
  return operations * threads / seconds;
}

}  // namespace limits
#endif
