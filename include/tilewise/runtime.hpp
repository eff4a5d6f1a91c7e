#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tilewise {

/// The threads that one op may use. At first, as many as the process has cores.
int get_num_threads();
/// Sets the threads that one op may use, from 1 to 1024. Results do not depend on it.
void set_num_threads(std::int64_t count);

/// Called round work that takes long, on the calling thread, so that an interpreter can let its
/// other threads run. What `begin` returns is passed to `end`, unless it is null. Calls may nest.
struct LongCallHooks {
  void* (*begin)() = nullptr;
  void (*end)(void*) = nullptr;
};
/// No op may be running meanwhile.
void set_long_call_hooks(LongCallHooks hooks);

/// The instruction sets that the cpu backend can use on this machine, best first.
std::vector<std::string> instruction_sets();
/// Makes the cpu backend use one of `instruction_sets()`. No op may be running meanwhile.
void set_instruction_set(std::string_view name);

}  // namespace tilewise
