#include "core/parallel.hpp"

#include <tilewise/runtime.hpp>

#include "core/arithmetic.hpp"
#include "core/check.hpp"
#include "core/workers.hpp"

#include <atomic>

namespace tilewise {
namespace {

// Jobs above this are cut finer than one piece a thread, so that a thread which is held up by
// another process does not hold up the job.
constexpr int64_t balanced_piece_bytes = 8 * mib;

std::atomic<int> requested_threads{0};

LongCallHooks long_call_hooks;

thread_local bool inside_loop = false;

struct InsideLoop {
  InsideLoop() { inside_loop = true; }
  ~InsideLoop() { inside_loop = false; }
};

}  // namespace

void set_long_call_hooks(LongCallHooks hooks) { long_call_hooks = hooks; }

LongCall::LongCall(int64_t bytes) {
  if (bytes >= parallel_bytes && long_call_hooks.begin != nullptr) token_ = long_call_hooks.begin();
}

LongCall::~LongCall() {
  if (token_ != nullptr) long_call_hooks.end(token_);
}

int get_num_threads() {
  if (are_workers_lost()) return 1;
  if (const int requested = requested_threads.load(std::memory_order_relaxed)) return requested;
  return default_thread_count();
}

void set_num_threads(int64_t count) {
  if (count < 1 || count > most_threads) {
    fail("set_num_threads", "the count must be from 1 to {}, not {}", most_threads, count);
  }
  requested_threads = static_cast<int>(count);
}

void detail::run_parallel(int64_t count, int64_t bytes, RangeBody body, const void* context) {
  const LongCall long_call(bytes);
  const int threads = get_num_threads();
  if (threads == 1 || count <= 1 || inside_loop) {
    body(context, 0, count);
    return;
  }
  const int64_t rounds = std::clamp<int64_t>(bytes / threads / balanced_piece_bytes, 1, 8);
  const int64_t pieces = std::min({count, threads * rounds, 2 * bytes / parallel_bytes});
  const auto start_of = [&](int64_t piece) {
    return count / pieces * piece + std::min(piece, count % pieces);
  };
  const auto run_pieces = [&](int64_t first, int64_t last) {
    const InsideLoop inside;
    body(context, start_of(first), start_of(last));
  };
  const RangeBody call = [](const void* run, int64_t first, int64_t last) {
    (*static_cast<decltype(run_pieces)*>(run))(first, last);
  };
  run_on_workers(threads, pieces, call, &run_pieces);
}

}  // namespace tilewise
