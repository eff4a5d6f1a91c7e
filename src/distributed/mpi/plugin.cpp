// The transport on MPI. It has a communicator of its own, so other users of MPI are not disturbed.

#include <tilewise/backend.hpp>

#include "distributed/transport.hpp"

#include <mpi.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <stdexcept>
#include <thread>
#include <vector>

namespace tilewise::distributed {
namespace {

using namespace std::chrono_literals;

int asked(int (*query)(int*)) {
  int answer = 0;
  query(&answer);
  return answer;
}

int count_of(Bytes bytes) { return static_cast<int>(bytes.size()); }

/// Spins, then yields, then sleeps. `MPI_Waitall` would only spin, on a core that a backward pass
/// or the awaited process may need.
void wait(std::span<MPI_Request> requests) {
  const auto start = std::chrono::steady_clock::now();
  while (true) {
    int done = 0;
    MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
    if (done != 0) return;
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > 20ms) {
      std::this_thread::sleep_for(50us);
    } else if (waited > 50us) {
      std::this_thread::yield();
    }
  }
}

/// Whoever starts MPI ends it.
void start_mpi() {
  if (asked(MPI_Finalized) != 0) throw std::runtime_error("init: MPI has been finalized");
  if (asked(MPI_Initialized) != 0) return;
  int level = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
  static const pid_t starter = getpid();
  std::atexit([] {
    if (getpid() == starter && asked(MPI_Finalized) == 0) MPI_Finalize();
  });
}

/// `MPI_Finalize` first deletes the attributes of `MPI_COMM_SELF`.
void call_before_finalize(void (*function)()) {
  const auto on_delete = [](MPI_Comm /*self*/, int /*key*/, void* value, void* /*state*/) {
    reinterpret_cast<void (*)()>(value)();
    return MPI_SUCCESS;
  };
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, reinterpret_cast<void*>(function));
}

class Mpi final : public Transport {
 public:
  explicit Mpi(void (*before_end)()) {
    start_mpi();
    MPI_Comm_dup(MPI_COMM_WORLD, &comm_);
    MPI_Comm_set_errhandler(comm_, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(comm_, &rank_);
    MPI_Comm_size(comm_, &size_);
    MPI_Comm machine = MPI_COMM_NULL;
    MPI_Comm_split_type(comm_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_size(machine, &neighbours_);
    MPI_Comm_free(&machine);
    call_before_finalize(before_end);
  }

  std::int64_t rank() const override { return rank_; }
  std::int64_t size() const override { return size_; }
  bool spans_machines() const override { return neighbours_ < size_; }
  bool serves_any_thread() const override {
    return asked(MPI_Query_thread) >= MPI_THREAD_SERIALIZED;
  }

  void all_gather(Bytes all) override {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, all.data(), count_of(all) / size_, MPI_BYTE, comm_,
                   &request);
    wait({&request, 1});
  }

  void broadcast(Bytes bytes, std::int64_t src) override {
    MPI_Bcast(bytes.data(), count_of(bytes), MPI_BYTE, static_cast<int>(src), comm_);
  }

  void exchange(std::span<const Bytes> outgoing, std::span<const Bytes> incoming) override {
    std::vector<MPI_Request> requests;
    // Each process starts with its neighbour, so that they do not all send to the same one.
    for (int distance = 1; distance < size_; ++distance) {
      const int from = (rank_ + size_ - distance) % size_;
      const int to = (rank_ + distance) % size_;
      if (const Bytes in = incoming[from]; !in.empty())
        MPI_Irecv(in.data(), count_of(in), MPI_BYTE, from, 0, comm_, &requests.emplace_back());
      if (const Bytes out = outgoing[to]; !out.empty())
        MPI_Isend(out.data(), count_of(out), MPI_BYTE, to, 0, comm_, &requests.emplace_back());
    }
    wait(requests);
  }

  void abort(int status) override { MPI_Abort(MPI_COMM_WORLD, status); }

 private:
  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  /// The processes on this machine.
  int neighbours_ = 1;
};

}  // namespace
}  // namespace tilewise::distributed

void tilewise_plugin() {
  using namespace tilewise::distributed;
  offer_transport([](void (*before_end)()) -> std::unique_ptr<Transport> {
    return std::make_unique<Mpi>(before_end);
  });
}
