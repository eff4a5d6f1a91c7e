#include "core/element.hpp"

#include "core/cast.hpp"
#include "core/check.hpp"

#include <cmath>
#include <utility>

namespace tilewise {
namespace {

template <class T, class Value>
bool fits(Value value) {
  if constexpr (!std::is_integral_v<T> || std::is_same_v<T, bool> || std::is_same_v<Value, bool>) {
    return true;
  } else if constexpr (std::is_floating_point_v<Value>) {
    using Limits = std::numeric_limits<T>;
    return std::trunc(value) >= static_cast<double>(Limits::min()) &&
           value < std::ldexp(1.0, Limits::digits);
  } else {
    return std::in_range<T>(value);
  }
}

}  // namespace

Element encode(std::string_view op, const Scalar& value, DType dtype) {
  if (is_block_float(dtype)) return encode(op, value, float32);
  Element element;
  visit_dtype(dtype, [&]<class T>() {
    std::visit(
        [&](auto number) {
          if (!fits<T>(number)) fail(op, "the value {} does not fit {}", number, name(dtype));
          store(element.bytes.data(), cast<T>(number));
        },
        value.value());
  });
  return element;
}

Scalar decode(const void* element, DType dtype) {
  return visit_dtype(dtype, [&]<class T>() { return Scalar(load<T>(element)); });
}

std::ostream& operator<<(std::ostream& out, const Scalar& scalar) {
  return out << std::visit([](auto value) { return fmt::to_string(value); }, scalar.value());
}

}  // namespace tilewise
