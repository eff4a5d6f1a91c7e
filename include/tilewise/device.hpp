#pragma once

#include <iosfwd>
#include <string_view>

namespace tilewise {

class Driver;

/// Where a tensor's memory is: the host, "cpu", or an accelerator such as "cuda:0".
class Device {
 public:
  Device() = default;
  explicit Device(Driver& driver) : driver_(&driver) {}
  static Device cpu() { return {}; }
  /// "cuda" is "cuda:0". Throws a `ValueError` that says why, if there is no such device here.
  static Device named(std::string_view name);

  std::string_view name() const;
  bool is_host() const { return driver_ == nullptr; }
  /// Null for the host.
  Driver* driver() const { return driver_; }
  /// Waits until the ops that were called on this device have run.
  void synchronize() const;

  friend bool operator==(Device, Device) = default;

 private:
  Driver* driver_ = nullptr;
};

std::ostream& operator<<(std::ostream& out, Device device);

/// Where this thread's new tensors go unless told: the host, or the active backend's first device.
Device default_device();

}  // namespace tilewise
