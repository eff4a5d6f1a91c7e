#pragma once

// The round that comes before each collective, in which all processes compare their calls. Each of
// these functions is one process's part in one round.

#include <tilewise/shape.hpp>

#include "distributed/transport.hpp"

#include <exception>
#include <string>

namespace tilewise::distributed {

/// What a process says of its call.
struct Terms {
  /// All that must be the same on each process, in words.
  std::string common;
  /// A size that may differ.
  int64_t own = 0;
};

/// Each process's `own` size. Throws unless all of them make this call.
Ints agree(Transport& transport, std::string_view op, const Terms& terms);

/// Makes the processes that call `agree` throw an error like this one.
void announce_failure(Transport& transport, const std::exception_ptr& error);

/// Makes the processes that call `agree` throw. Tells whether all have announced their end.
bool announce_end(Transport& transport);

}  // namespace tilewise::distributed
