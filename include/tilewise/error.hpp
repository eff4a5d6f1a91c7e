#pragma once

#include <new>
#include <stdexcept>
#include <string>

namespace tilewise {

/// An argument has a value that the op cannot take.
struct ValueError : std::invalid_argument {
  using invalid_argument::invalid_argument;
};

/// A dim or an index is out of range.
struct IndexError : std::out_of_range {
  using out_of_range::out_of_range;
};

/// A dtype is not one that the op takes.
struct TypeError : std::logic_error {
  using logic_error::logic_error;
};

/// A gradient cannot be had.
struct GradientError : std::runtime_error {
  using runtime_error::runtime_error;
};

/// An accelerator or its driver has failed.
struct DeviceError : std::runtime_error {
  using runtime_error::runtime_error;
};

/// An allocation cannot be had.
class MemoryError : public std::bad_alloc {
 public:
  explicit MemoryError(const std::string& message) : message_(message) {}
  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // Unlike a string, it is copied without throwing.
};

}  // namespace tilewise
