#pragma once

namespace tilewise {

/// How many forks lie between this process and the one that loaded the library. Threads and GPU
/// contexts do not survive a fork, so their owners compare this with what it was when they started.
int fork_depth();

}  // namespace tilewise
