#include "core/parallel.hpp"

#include <tilewise/runtime.hpp>

#include "core/arithmetic.hpp"
#include "core/check.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <pthread.h>

#include <atomic>
#include <map>
#include <mutex>

namespace tilewise {
namespace {

constexpr int most_threads = 1024;

// Jobs above this are cut finer than one piece a thread, so that a thread which is held up by
// another process does not hold up the job.
constexpr int64_t balanced_piece_bytes = 8 * mib;

std::atomic<int> requested_threads{0};
std::atomic<bool> workers_started{false};

// A child of fork has none of the parent's workers, and TBB's locks may have been held by them.
std::atomic<bool> workers_lost{false};
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { workers_lost = workers_started.load(); });

LongCallHooks long_call_hooks;

thread_local bool inside_loop = false;

struct InsideLoop {
  InsideLoop() { inside_loop = true; }
  ~InsideLoop() { inside_loop = false; }
};

/// Arenas are never destroyed, as another thread may be working in one.
tbb::task_arena& arena_for(int threads) {
  thread_local std::pair<int, tbb::task_arena*> last{0, nullptr};
  if (last.first == threads) return *last.second;

  workers_started = true;
  static std::mutex mutex;
  static auto* const arenas = new std::map<int, tbb::task_arena>;
  const std::scoped_lock lock(mutex);
  if (threads > tbb::info::default_concurrency()) {
    static const auto* const oversubscribe [[maybe_unused]] =
        new tbb::global_control(tbb::global_control::max_allowed_parallelism, most_threads);
  }
  last = {threads, &arenas->try_emplace(threads, threads).first->second};
  return *last.second;
}

}  // namespace

void set_long_call_hooks(LongCallHooks hooks) { long_call_hooks = hooks; }

LongCall::LongCall(int64_t bytes) {
  if (bytes >= parallel_bytes && long_call_hooks.begin != nullptr) token_ = long_call_hooks.begin();
}

LongCall::~LongCall() {
  if (token_ != nullptr) long_call_hooks.end(token_);
}

int get_num_threads() {
  if (workers_lost.load(std::memory_order_relaxed)) return 1;
  if (const int requested = requested_threads.load(std::memory_order_relaxed)) return requested;
  static const int cores = tbb::info::default_concurrency();
  return cores;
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
  arena_for(threads).execute([&] {
    tbb::parallel_for(
        tbb::blocked_range<int64_t>(0, pieces),
        [&](const auto& range) {
          const InsideLoop inside;
          body(context, start_of(range.begin()), start_of(range.end()));
        },
        tbb::simple_partitioner());
  });
}

}  // namespace tilewise
