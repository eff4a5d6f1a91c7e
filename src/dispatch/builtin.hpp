#pragma once

#include <tilewise/backend.hpp>

namespace tilewise {

// Each is defined by its backend. The registry calls them on first use.
Backend make_reference_backend();
Backend make_cpu_backend(const Backend& reference);

}  // namespace tilewise
