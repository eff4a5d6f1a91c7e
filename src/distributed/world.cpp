#include "distributed/world.hpp"

#include <tilewise/distributed/collectives.hpp>

#include "core/check.hpp"
#include "core/parallel.hpp"
#include "dispatch/plugins.hpp"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>

namespace tilewise::distributed {
namespace {

class Alone final : public Transport {
 public:
  int64_t rank() const override { return 0; }
  int64_t size() const override { return 1; }
  bool spans_machines() const override { return false; }
  bool serves_any_thread() const override { return true; }
  void all_gather(Bytes /*all*/) override {}
  void broadcast(Bytes /*bytes*/, int64_t /*src*/) override {}
  void exchange(std::span<const Bytes> /*outgoing*/, std::span<const Bytes> /*incoming*/) override {
  }
  void abort(int /*status*/) override {}
};

enum class State : std::uint8_t { ready, ended, value, index, type, memory, other };

/// A process's call, or why it makes none.
struct Stand {
  State state = State::ready;
  std::string words;
  int64_t own = 0;
};

Connect offered = nullptr;
std::mutex one_at_a_time;
bool has_ended = false;
std::atomic<int64_t> joined = 0;

/// Open MPI, the launchers of PMIx (Slurm, PRRTE) and those of PMI (MPICH, Intel, Cray) set these.
bool is_launched() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"},
                             [](const char* name) { return std::getenv(name) != nullptr; });
}

template <class T>
std::vector<T> gathered(const T& own) {
  std::vector<T> all(transport().size(), own);
  transport().all_gather(std::as_writable_bytes(std::span(all)));
  return all;
}

/// Each process's stand. Their words travel only if they differ.
std::vector<Stand> compare(const Stand& own) {
  struct Digest {
    std::size_t hash;
    int64_t state;
    int64_t own;
  };
  const Digest digest{std::hash<std::string>()(own.words), static_cast<int64_t>(own.state),
                      own.own};
  std::vector<Stand> stands;
  bool alike = true;
  for (const Digest& it : gathered(digest)) {
    stands.push_back({.state = static_cast<State>(it.state), .own = it.own});
    alike &= it.hash == digest.hash;
  }
  if (alike) return stands;
  std::array<char, 1024> words{};
  own.words.copy(words.data(), words.size() - 1);
  for (std::size_t i = 0; const auto& it : gathered(words)) stands[i++].words = it.data();
  return stands;
}

/// Answers the calls that other processes still make, so that they throw instead of waiting.
void leave() {
  const std::scoped_lock lock(one_at_a_time);
  const auto is_ended = [](const Stand& it) { return it.state == State::ended; };
  while (!has_ended) has_ended = std::ranges::all_of(compare({.state = State::ended}), is_ended);
}

Stand stand_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const ValueError& error) {
    return {State::value, error.what()};
  } catch (const IndexError& error) {
    return {State::index, error.what()};
  } catch (const TypeError& error) {
    return {State::type, error.what()};
  } catch (const std::bad_alloc& error) {
    return {State::memory, error.what()};
  } catch (const std::exception& error) {
    return {State::other, error.what()};
  }
}

[[noreturn]] void fail_like(std::string_view op, std::size_t process, const Stand& stand) {
  if (stand.state == State::ended)
    fail<std::runtime_error>(op, "process {} has ended without calling it", process);
  const std::string what = fmt::format("{}: process {} failed: {}", op, process, stand.words);
  if (stand.state == State::value) throw ValueError(what);
  if (stand.state == State::index) throw IndexError(what);
  if (stand.state == State::type) throw TypeError(what);
  if (stand.state == State::memory) throw MemoryError(what);
  throw std::runtime_error(what);
}

Ints agreed_sizes(std::string_view op, const std::vector<Stand>& stands) {
  for (std::size_t i = 0; i < stands.size(); ++i) {
    if (stands[i].state != State::ready) fail_like(op, i, stands[i]);
  }
  Ints sizes;
  for (const Stand& stand : stands) {
    if (stand.words != stands[0].words) {
      fail(op, "the processes must agree, but process 0 calls {}, and process {} calls {}",
           stands[0].words, sizes.size(), stand.words);
    }
    sizes.push_back(stand.own);
  }
  return sizes;
}

/// The sole use of the transport. The interpreter's lock is let go before this one is waited for.
class Turn {
 public:
  explicit Turn(std::string_view op) {
    ++joined;
    if (has_ended) fail<std::runtime_error>(op, "MPI has been finalized");
  }

 private:
  LongCall long_call_{parallel_bytes};
  std::scoped_lock<std::mutex> lock_{one_at_a_time};
};

}  // namespace

void offer_transport(Connect connect) { offered = connect; }

Transport& transport() {
  // Never destroyed, as it is used while the process exits.
  static Transport* const only = []() -> Transport* {
    if (!is_launched()) return new Alone;
    if (const auto reason = load_bundled_plugin("mpi"))
      fail<std::runtime_error>("init", "a launcher started this process, but {}", *reason);
    return offered(leave).release();
  }();
  return *only;
}

void collective(std::string_view op, const std::function<Terms()>& check,
                const std::function<void(const Ints& sizes)>& work) {
  Terms terms;
  try {
    terms = check();
  } catch (const std::exception&) {
    refuse(op, std::current_exception());
    throw;
  }
  const Turn turn(op);
  const Ints sizes = agreed_sizes(
      op, compare({.words = fmt::format("{}({})", op, terms.common), .own = terms.own}));
  try {
    work(sizes);
  } catch (const std::exception& error) {
    if (world_size() == 1) throw;
    fmt::print(stderr, "{}: process {} failed halfway: {}\n", op, rank(), error.what());
    abort();
  }
}

void refuse(std::string_view op, const std::exception_ptr& error) {
  const Turn turn(op);
  compare(stand_of(error));
}

void init() {
  const LongCall long_call(parallel_bytes);
  transport();
}

int64_t rank() { return transport().rank(); }
int64_t world_size() { return transport().size(); }

void abort(int status) {
  std::fflush(nullptr);
  transport().abort(status);
  std::_Exit(status);
}

int64_t detail::calls_joined() { return joined; }

void detail::refuse_call(std::string_view op, const std::string& reason) {
  refuse(op, std::make_exception_ptr(TypeError(reason)));
}

}  // namespace tilewise::distributed
