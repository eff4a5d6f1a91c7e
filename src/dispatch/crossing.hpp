#pragma once

// Elements on their way from one device to another. Drivers move only runs of bytes.

#include <tilewise/primitives.hpp>

namespace tilewise {

/// The same values on `device`. An element that the view repeats is sent once, and block floats
/// arrive as float32.
class Moved {
 public:
  Moved(const primitives::Operand& src, Device device);
  const primitives::Operand& operand() const { return operand_; }

 private:
  Storage storage_;
  primitives::Operand operand_;
};

void copy_across(const primitives::Transfer& transfer);

[[noreturn]] void fail_mixed_devices(std::string_view op, Device one, Device other);

}  // namespace tilewise
