#pragma once

// This process's place in the job, from joining it to leaving it.

#include "core/parallel.hpp"
#include "distributed/transport.hpp"

#include <mutex>
#include <string_view>

namespace tilewise::distributed {

/// Joins the job on the first call. Without a launcher it is that of a world of one.
Transport& transport();

/// The sole use of the transport. The interpreter's lock is let go before this one is waited for.
class Turn {
 public:
  explicit Turn(std::string_view op);

 private:
  LongCall long_call_{parallel_bytes};
  std::scoped_lock<std::mutex> lock_;
};

}  // namespace tilewise::distributed
