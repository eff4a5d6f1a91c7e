#include "backends/cpu/overrides.hpp"
#include "dispatch/builtin.hpp"

namespace tilewise {

Backend make_cpu_backend(const Backend& reference) {
  Backend backend("cpu", &reference);
  backend.override_op("copy", cpu::copy);
  backend.override_op("generate", cpu::generate);
  return backend;
}

}  // namespace tilewise
