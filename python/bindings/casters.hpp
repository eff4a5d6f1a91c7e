#pragma once

// How Python values become Tilewise's argument types.

#include <tilewise/tilewise.hpp>

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace tilewise::python {

namespace nb = nanobind;

/// Reads an integer, or a sequence of them. Bools and floats are not integers.
bool read_ints(nb::handle source, Ints& values) noexcept;
/// The integers of a call such as `x.permute(1, 0)`.
Ints spread_ints(std::string_view op, const nb::args& args);
std::optional<Scalar> read_scalar(nb::handle source, bool convert) noexcept;
nb::object to_python(const Scalar& scalar);
nb::tuple to_python(const Ints& values);

/// A tensor or a number, as an argument. An array is taken as a tensor, which this then owns.
struct Operand {
  bool read(nb::handle source, bool convert) noexcept;
  Value value() const {
    if (converted) return *converted;
    return tensor != nullptr ? Value(*tensor) : Value(number);
  }

  const Tensor* tensor = nullptr;
  std::optional<Tensor> converted;
  Scalar number = 0;
};

/// `tilewise.asarray`.
Tensor as_tensor(nb::handle source, std::optional<DType> dtype = std::nullopt);

}  // namespace tilewise::python

namespace nanobind::detail {

template <>
struct type_caster<tilewise::Ints> {
  NB_TYPE_CASTER(tilewise::Ints, const_name("int | collections.abc.Sequence[int]"))

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    return tilewise::python::read_ints(source, value);
  }
};

template <>
struct type_caster<tilewise::Dims> {
  NB_TYPE_CASTER(tilewise::Dims, make_caster<tilewise::Ints>::Name)

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    return source.is_none() || tilewise::python::read_ints(source, value.emplace());
  }
};

template <>
struct type_caster<tilewise::python::Operand> {
  NB_TYPE_CASTER(tilewise::python::Operand,
                 make_caster<tilewise::Tensor>::Name + const_name(" | float"))

  bool from_python(handle source, std::uint32_t flags, cleanup_list* /*cleanup*/) noexcept {
    return value.read(source, (flags & cast_flags::convert) != 0);
  }
};

/// Only for its name in signatures.
template <>
struct type_caster<tilewise::Extremes> {
  static constexpr auto Name = const_name("Extremes");
};

/// Holds the sizes unchecked, so that a bad shape is a `ValueError` from the call.
template <>
struct type_caster<tilewise::Shape> : type_caster<tilewise::Ints> {
  template <class>
  using Cast = tilewise::Shape;
  explicit operator tilewise::Shape() const { return value; }
};

template <>
struct type_caster<tilewise::Scalar> {
  using Value = tilewise::Scalar;
  static constexpr auto Name = const_name("float");
  template <class>
  using Cast = Value;
  template <class>
  static constexpr bool can_cast() {
    return true;
  }

  bool from_python(handle source, std::uint32_t flags, cleanup_list* /*cleanup*/) noexcept {
    const auto read = tilewise::python::read_scalar(source, (flags & cast_flags::convert) != 0);
    value = read.value_or(0);
    return read.has_value();
  }
  static handle from_cpp(const Value& scalar, rv_policy /*policy*/, cleanup_list* /*cleanup*/) {
    return tilewise::python::to_python(scalar).release();
  }
  explicit operator Value() const { return value; }

  Value value = 0;
};

}  // namespace nanobind::detail
