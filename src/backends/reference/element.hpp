#pragma once

// Single elements of any dtype.

#include <tilewise/primitives.hpp>

#include "core/cast.hpp"
#include "core/element.hpp"

namespace tilewise::reference {

using ElementCast = void (*)(void* to, const void* from);
ElementCast element_cast(DType to, DType from);

/// An element that knows its dtype.
struct Number {
  Number() = default;
  Number(const void* from, DType dtype) : dtype(dtype) {
    std::memcpy(&element, from, itemsize(dtype));
  }
  template <class T>
  static Number of(T value) {
    return {&value, dtype_of<T>()};
  }

  void write(void* to, DType as) const { element_cast(as, dtype)(to, &element); }
  Number to(DType as) const {
    Number result;
    result.dtype = as;
    write(&result.element, as);
    return result;
  }
  template <class T>
  T as() const {
    T value;
    write(&value, dtype_of<T>());
    return value;
  }

  Element element;
  DType dtype = float32;
};

/// The program's result. One without code gives its input.
Number evaluate(const Program& program, std::span<const Number> inputs);

}  // namespace tilewise::reference
