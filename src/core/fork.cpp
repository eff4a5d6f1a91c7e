#include "core/fork.hpp"

#include <pthread.h>

namespace tilewise {
namespace {

int depth = 0;
[[maybe_unused]] const int handler = pthread_atfork(nullptr, nullptr, [] { ++depth; });

}  // namespace

int fork_depth() { return depth; }

}  // namespace tilewise
