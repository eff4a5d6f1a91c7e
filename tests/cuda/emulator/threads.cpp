#include "emulator.hpp"

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#include <algorithm>
#include <cstdio>
#include <deque>
#include <vector>

namespace emulator {
namespace {

using boost::context::fiber;

/// Fibers never end, so that a stack is never reused with a sanitizer's marks on it.
struct Thread {
  enum class State : std::uint8_t { running, waiting, done };

  void resume() {
    state = State::running;
    own = std::move(own).resume();
  }
  void stop(State reason) {
    state = reason;
    scheduler = std::move(scheduler).resume();
  }

  State state = State::done;
  const std::function<void()>* kernel = nullptr;
  fiber scheduler;
  fiber own{std::allocator_arg, boost::context::protected_fixedsize_stack(256 * 1024),
            [this](fiber&& caller) -> fiber {
              scheduler = std::move(caller);
              while (true) {
                (*kernel)();
                stop(State::done);
              }
            }};
};

std::deque<Thread>& pool = *new std::deque<Thread>;
std::vector<std::byte> shared;
bool runs_backwards = false;

/// Threads take turns in either order, so that a missing barrier shows whichever side comes first.
void run_block(unsigned count) {
  runs_backwards = !runs_backwards;
  std::ranges::fill(shared, std::byte{0xFF});
  for (unsigned waiting = count; waiting > 0;) {
    waiting = 0;
    for (unsigned i = 0; i < count; ++i) {
      threadIdx.x = runs_backwards ? count - 1 - i : i;
      pool[threadIdx.x].resume();
      waiting += pool[threadIdx.x].state == Thread::State::waiting ? 1 : 0;
    }
    if (waiting != 0 && waiting != count)
      fault("only some threads of a block have reached a barrier");
  }
}

}  // namespace

void run_grid(unsigned blocks, unsigned threads, std::size_t shared_bytes,
              const std::function<void()>& kernel) {
  on_device([&] {
    if (pool.size() < threads) pool.resize(threads);
    for (unsigned i = 0; i < threads; ++i) pool[i].kernel = &kernel;
    shared = std::vector<std::byte>(shared_bytes);
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) run_block(threads);
  });
}

std::byte* shared_memory() { return shared.data(); }

void fault(const char* cause) {
  std::fprintf(stderr, "emulated GPU: %s\n", cause);
  std::abort();
}

}  // namespace emulator

// NOLINTNEXTLINE(bugprone-reserved-identifier)
void __syncthreads() { emulator::pool[threadIdx.x].stop(emulator::Thread::State::waiting); }
