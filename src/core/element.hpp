#pragma once

#include <tilewise/scalar.hpp>

#include <cstddef>
#include <string_view>

namespace tilewise {

/// The bytes of one element of any dtype.
struct alignas(8) Element {
  std::array<std::byte, 8> bytes{};
  friend bool operator==(const Element&, const Element&) = default;
};

/// `value` as an element of `dtype`, or as a float32 for a block float. A value outside an integer
/// dtype's range is a `ValueError`.
Element encode(std::string_view op, const Scalar& value, DType dtype);

Scalar decode(const void* element, DType dtype);

}  // namespace tilewise
