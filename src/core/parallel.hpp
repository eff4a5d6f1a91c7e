#pragma once

#include <cstdint>

namespace tilewise {
namespace detail {

using RangeBody = void (*)(const void* context, std::int64_t begin, std::int64_t end);
void run_parallel(std::int64_t count, std::int64_t bytes, RangeBody body, const void* context);

}  // namespace detail

/// Below this much memory traffic, waking a second thread costs more than it saves.
inline constexpr std::int64_t parallel_bytes = std::int64_t{768} * 1024;

/// Runs the `LongCallHooks` round its lifetime, if `bytes` of traffic take long enough.
class LongCall {
 public:
  explicit LongCall(std::int64_t bytes);
  LongCall(const LongCall&) = delete;
  LongCall& operator=(const LongCall&) = delete;
  ~LongCall();

 private:
  void* token_ = nullptr;
};

/// Calls `body(begin, end)` on ranges that cover [0, count). `bytes` is the memory traffic of the
/// whole job, or the traffic that would take as long, and decides how many threads share it.
/// Inside another loop's body it uses one thread, so a body may keep scratch space per thread.
template <class Body>
void parallel_for(std::int64_t count, std::int64_t bytes, const Body& body) {
  if (bytes < parallel_bytes) {
    body(std::int64_t{0}, count);
    return;
  }
  detail::run_parallel(
      count, bytes,
      [](const void* context, std::int64_t begin, std::int64_t end) {
        (*static_cast<const Body*>(context))(begin, end);
      },
      &body);
}

}  // namespace tilewise
