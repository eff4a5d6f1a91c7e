#pragma once

// A call that either runs on all processes or throws on all.

#include "distributed/agreement.hpp"

#include <functional>

namespace tilewise::distributed {

/// Runs `check`, which may throw, and compares its terms with the other processes'. Then either all
/// throw, or all run `work` with each one's `own` size. Only `work` may use the transport. It
/// cannot fail on one process and go on on the others, so its failure ends the job.
void collective(std::string_view op, const std::function<Terms()>& check,
                const std::function<void(const Ints& sizes)>& work);

/// Takes this process's turn in the next collective, only to make the others throw `error`.
void refuse(std::string_view op, const std::exception_ptr& error);

}  // namespace tilewise::distributed
