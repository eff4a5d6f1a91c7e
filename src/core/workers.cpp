#include "core/workers.hpp"

#include "core/arithmetic.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <map>
#include <mutex>
#include <thread>

#ifdef TILEWISE_TSAN
#include <future>
#endif

namespace tilewise {
namespace {

using std::int64_t;

std::atomic<bool> workers_started{false};
std::atomic<bool> workers_lost{false};
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { workers_lost = workers_started.load(); });

/// The loader would do so at a thread's first exception, and abort if that is for lack of memory.
void allocate_thread_locals() {
  [[maybe_unused]] thread_local volatile int exceptions;
  exceptions = std::uncaught_exceptions();
}

[[maybe_unused]] const bool loading_thread = (allocate_thread_locals(), true);

}  // namespace

int default_thread_count() {
  static const int cores = tbb::info::default_concurrency();
  return cores;
}

bool are_workers_lost() { return workers_lost.load(std::memory_order_relaxed); }

#ifdef TILEWISE_TSAN

// TSan cannot see how TBB orders its threads, so each piece gets a plain thread.
void run_on_workers(int /*threads*/, int64_t pieces, detail::RangeBody body, const void* context) {
  std::vector<std::future<void>> results;
  for (int64_t piece = 1; piece < pieces; ++piece)
    results.push_back(std::async(std::launch::async, body, context, piece, piece + 1));
  body(context, 0, 1);
  for (std::future<void>& result : results) result.get();
}

#else

namespace {

void run_in(tbb::task_arena& arena, int64_t pieces, detail::RangeBody body, const void* context) {
  arena.execute([&] {
    // Else a caller that waits may take a piece of another thread's job, with its own locks held
    // and its own scratch space in use.
    tbb::this_task_arena::isolate([&] {
      tbb::parallel_for(
          tbb::blocked_range<int64_t>(0, pieces),
          [&](const auto& range) { body(context, range.begin(), range.end()); },
          tbb::simple_partitioner());
    });
  });
}

/// Room for TBB's pools, and for each thread's stack and the 64 MiB that malloc reserves for it.
/// Without it, TBB hangs or aborts.
bool has_room_for(int threads) {
  const std::size_t bytes = 16 * mib + 70 * mib * threads;
  void* const room = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return room != MAP_FAILED && munmap(room, bytes) == 0;
}

/// TBB would put off starting each worker until it is needed, when the room may be gone.
void start_workers(tbb::task_arena& arena, int threads) {
  using Clock = std::chrono::steady_clock;
  struct Roll {
    mutable std::atomic<int> missing;
    Clock::time_point deadline;
  };
  const Roll roll{threads, Clock::now() + std::chrono::milliseconds(100)};
  const auto answer = [](const void* context, int64_t /*begin*/, int64_t /*end*/) {
    const Roll& roll = *static_cast<const Roll*>(context);
    allocate_thread_locals();
    --roll.missing;
    while (roll.missing > 0 && Clock::now() < roll.deadline) std::this_thread::yield();
  };
  run_in(arena, threads, answer, &roll);
}

/// Null if there is no room. Arenas are never destroyed, as another thread may be working in one.
tbb::task_arena* arena_for(int threads) {
  thread_local std::pair<int, tbb::task_arena*> last{0, nullptr};
  if (last.first == threads) return last.second;

  workers_started = true;
  static std::mutex mutex;
  static auto* const arenas = new std::map<int, tbb::task_arena>;
  const std::scoped_lock lock(mutex);
  if (!arenas->contains(threads)) {
    if (!has_room_for(threads)) return nullptr;
    if (threads > default_thread_count()) {
      static const auto* const oversubscribe [[gnu::used]] =
          new tbb::global_control(tbb::global_control::max_allowed_parallelism, most_threads);
    }
    start_workers(arenas->try_emplace(threads, threads).first->second, threads);
  }
  last = {threads, &arenas->at(threads)};
  return last.second;
}

}  // namespace

void run_on_workers(int threads, int64_t pieces, detail::RangeBody body, const void* context) {
  for (; threads > 1; threads /= 2) {
    if (tbb::task_arena* const arena = arena_for(threads))
      return run_in(*arena, pieces, body, context);
  }
  body(context, 0, pieces);
}

#endif

}  // namespace tilewise
