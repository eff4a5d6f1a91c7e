#include <tilewise/device.hpp>
#include <tilewise/driver.hpp>

#include <ostream>

namespace tilewise {

std::string_view Device::name() const { return is_host() ? "cpu" : driver_->name(); }

void Device::synchronize() const {
  if (!is_host()) driver_->synchronize();
}

std::ostream& operator<<(std::ostream& out, Device device) { return out << device.name(); }

}  // namespace tilewise
