#pragma once

// The processes of the job, and the agreement that comes before each collective.

#include <tilewise/shape.hpp>

#include "distributed/transport.hpp"

#include <functional>
#include <string>

namespace tilewise::distributed {

/// Joins the job on the first call. Without a launcher it is that of a world of one.
Transport& transport();

/// What a process says of its call.
struct Terms {
  /// All that must be the same on each process, in words.
  std::string common;
  /// A size that may differ.
  int64_t own = 0;
};

/// Runs `check`, which may throw, and compares its terms with the other processes'. Then either all
/// throw, or all run `work` with each one's `own` size. Only `work` may use the transport. It
/// cannot fail on one process and go on on the others, so its failure ends the job.
void collective(std::string_view op, const std::function<Terms()>& check,
                const std::function<void(const Ints& sizes)>& work);

/// Takes this process's turn in the next collective, only to make the others throw `error`.
void refuse(std::string_view op, const std::exception_ptr& error);

}  // namespace tilewise::distributed
