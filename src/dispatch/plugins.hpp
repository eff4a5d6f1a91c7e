#pragma once

// Backends in libraries of their own, so that the core loads without what they depend on.

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace tilewise {

inline constexpr std::array<std::string_view, 2> bundled_plugins{"cuda", "torch"};

inline bool is_bundled_plugin(std::string_view name) {
  return std::ranges::find(bundled_plugins, name) != bundled_plugins.end();
}

/// Returns why it is not usable, if so. Another call tries again.
std::optional<std::string> load_bundled_plugin(std::string_view name);

}  // namespace tilewise
