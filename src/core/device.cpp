#include <tilewise/device.hpp>

#include "core/check.hpp"

namespace tilewise {

Device Device::named(std::string_view name) {
  if (name != cpu().name()) fail("device", "'{}' is not a device here; there is only 'cpu'", name);
  return cpu();
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << device.name(); }

}  // namespace tilewise
