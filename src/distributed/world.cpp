#include "distributed/world.hpp"

#include <tilewise/distributed/collectives.hpp>

#include "core/check.hpp"
#include "dispatch/plugins.hpp"
#include "distributed/agreement.hpp"

#include <atomic>
#include <cstdio>
#include <cstdlib>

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

Connect offered = nullptr;
std::mutex one_at_a_time;
bool has_ended = false;
std::atomic<int64_t> joined = 0;

/// Open MPI, the launchers of PMIx (Slurm, PRRTE) and those of PMI (MPICH, Intel, Cray) set these.
bool is_launched() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"},
                             [](const char* name) { return std::getenv(name) != nullptr; });
}

/// Answers the calls that other processes still make, so that they throw instead of waiting.
void leave() {
  const std::scoped_lock lock(one_at_a_time);
  while (!has_ended) has_ended = announce_end(transport());
}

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

Turn::Turn(std::string_view op) : lock_(one_at_a_time) {
  ++joined;
  if (has_ended) fail<std::runtime_error>(op, "MPI has been finalized");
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

}  // namespace tilewise::distributed
