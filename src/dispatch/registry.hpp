#pragma once

#include <tilewise/backend.hpp>

namespace tilewise {

std::vector<const Backend*> registered_backends();

/// Loads the backend if it is a plug-in that comes with Tilewise. Returns why that failed.
std::optional<std::string> provide(std::string_view name);

}  // namespace tilewise
