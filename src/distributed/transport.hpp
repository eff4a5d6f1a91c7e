#pragma once

// What the collectives need of MPI. A plug-in implements it, so the library does not link to MPI.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace tilewise::distributed {

/// Bytes on the host, fewer than 2 GiB of them.
using Bytes = std::span<std::byte>;

/// One call runs at a time. A failure ends the job.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual std::int64_t rank() const = 0;
  virtual std::int64_t size() const = 0;
  virtual bool spans_machines() const = 0;
  virtual bool serves_any_thread() const = 0;

  /// `all` has an equal place for each process, and this one's is filled.
  virtual void all_gather(Bytes all) = 0;
  virtual void broadcast(Bytes bytes, std::int64_t src) = 0;
  /// Both have an entry for each process, which is empty if nothing goes that way.
  virtual void exchange(std::span<const Bytes> outgoing, std::span<const Bytes> incoming) = 0;
  virtual void abort(int status) = 0;
};

/// Starts a transport, which calls `before_end` while it still works, whoever ends MPI.
using Connect = std::unique_ptr<Transport> (*)(void (*before_end)());

/// The plug-in calls this as it loads.
void offer_transport(Connect connect);

}  // namespace tilewise::distributed
