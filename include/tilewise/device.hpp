#pragma once

#include <iosfwd>
#include <string_view>

namespace tilewise {

/// Where a tensor's memory is. The host, "cpu", is the only device.
class Device {
 public:
  static Device cpu() { return {}; }
  /// Throws `ValueError` for a name that is no device.
  static Device named(std::string_view name);

  std::string_view name() const { return name_; }
  friend bool operator==(Device, Device) = default;

 private:
  std::string_view name_ = "cpu";
};

std::ostream& operator<<(std::ostream& out, Device device);

}  // namespace tilewise
