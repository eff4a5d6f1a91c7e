// The devices that the backends have brought.

#include <tilewise/driver.hpp>
#include <tilewise/storage.hpp>

#include "core/allocator.hpp"
#include "core/check.hpp"
#include "dispatch/registry.hpp"

#include <fmt/ranges.h>

namespace tilewise {

Device Device::named(std::string_view name) {
  if (name == cpu().name()) return cpu();
  const std::string_view kind = name.substr(0, name.find(':'));
  if (const auto reason = provide(kind)) fail("device", "'{}' is not usable: {}", name, *reason);
  const std::vector<const Backend*> all = registered_backends();
  const auto backend = std::ranges::find(all, kind, &Backend::name);
  if (backend == all.end() || (*backend)->devices().front().is_host())
    fail("device", "'{}' is not a device; names are like 'cpu', 'cuda' and 'cuda:1'", name);
  std::vector<std::string_view> names;
  for (const Device device : (*backend)->devices()) {
    if (name == kind || name == names.emplace_back(device.name())) return device;
  }
  fail("device", "there is no '{}', only {}", name, fmt::join(names, ", "));
}

void empty_cache() {
  release_cached_buffers();
  for (const Backend* backend : registered_backends()) {
    for (const Device device : backend->devices()) {
      if (!device.is_host()) device.driver()->empty_cache();
    }
  }
}

}  // namespace tilewise
