#include "bindings/casters.hpp"

#include <fmt/format.h>

#include <cmath>

namespace tilewise::python {
namespace {

bool read_int(PyObject* source, Ints& values) {
  if (PyBool_Check(source) || PyIndex_Check(source) == 0) return false;
  const int64_t value = PyLong_AsLongLong(source);
  if (value == -1 && PyErr_Occurred() != nullptr) {
    PyErr_Clear();
    return false;
  }
  values.push_back(value);
  return true;
}

/// An integer beyond 64 bits becomes a float, which no integer dtype will take.
std::optional<Scalar> read_integer(PyObject* integer) {
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(integer, &overflow);
  if (overflow == 0) return value;
  const std::uint64_t large = PyLong_AsUnsignedLongLong(integer);
  if (PyErr_Occurred() == nullptr) return large;
  PyErr_Clear();
  const double rounded = PyLong_AsDouble(integer);
  if (PyErr_Occurred() == nullptr)
    return rounded == -0x1p63 ? std::nextafter(rounded, -0x1p64) : rounded;
  PyErr_Clear();
  return std::nullopt;
}

}  // namespace

bool read_ints(nb::handle source, Ints& values) noexcept {
  values.clear();
  PyObject* const object = source.ptr();
  if (!PyTuple_Check(object) && !PyList_Check(object)) {
    if (read_int(object, values)) return true;
    if (PySequence_Check(object) == 0 || PyUnicode_Check(object) || PyBytes_Check(object)) {
      return false;
    }
  }
  const auto items = nb::steal(PySequence_Fast(object, ""));
  if (!items.is_valid()) {
    PyErr_Clear();
    return false;
  }
  for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(items.ptr()); ++i) {
    if (!read_int(PySequence_Fast_GET_ITEM(items.ptr(), i), values)) return false;
  }
  return true;
}

Ints spread_ints(std::string_view op, const nb::args& args) {
  Ints values;
  if (!read_ints(args, values)) {
    throw TypeError(
        fmt::format("{}: expected integers of at most 64 bits, or one sequence of them, not {}", op,
                    nb::repr(args).c_str()));
  }
  return values;
}

std::optional<Scalar> read_scalar(nb::handle source, bool convert) noexcept {
  PyObject* const object = source.ptr();
  if (PyFloat_Check(object)) return PyFloat_AS_DOUBLE(object);
  if (PyBool_Check(object)) return object == Py_True;
  if (PyLong_Check(object)) return read_integer(object);
  if (!convert || !nb::hasattr(source, "item")) return std::nullopt;
  // As a number, it would lose its gradient.
  if (nb::isinstance<Tensor>(source) && is_grad_enabled() &&
      nb::inst_ptr<Tensor>(source)->requires_grad())
    return std::nullopt;
  // NumPy's scalars, and arrays and tensors of one element.
  const auto item = nb::steal(PyObject_CallMethod(object, "item", nullptr));
  if (item.is_valid()) return read_scalar(item, false);
  PyErr_Clear();
  return std::nullopt;
}

Tensor as_tensor(nb::handle source, std::optional<DType> dtype) {
  if (nb::isinstance<Tensor>(source)) return nb::cast<Tensor>(source);
  return nb::cast<Tensor>(nb::module_::import_("tilewise").attr("asarray")(source, dtype));
}

bool Operand::read(nb::handle source, bool convert) noexcept {
  static const nb::handle tensor_type = nb::type<Tensor>();
  const bool is_tensor = source.type().is(tensor_type) ||
                         (!PyFloat_CheckExact(source.ptr()) && nb::isinstance<Tensor>(source));
  if (is_tensor && nb::inst_ready(source)) {
    tensor = nb::inst_ptr<Tensor>(source);
    return true;
  }
  if (!convert || !nb::hasattr(source, "__dlpack__")) {
    const std::optional<Scalar> scalar = read_scalar(source, convert);
    number = scalar.value_or(0);
    return scalar.has_value();
  }
  try {
    converted = as_tensor(source);
    return true;
  } catch (...) {
    return false;
  }
}

nb::object to_python(const Scalar& scalar) {
  return std::visit([](auto value) { return nb::cast(value); }, scalar.value());
}

nb::tuple to_python(const Ints& values) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(values)));
  for (std::size_t i = 0; i < values.size(); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, nb::int_(values[i]).release().ptr());
  }
  return tuple;
}

}  // namespace tilewise::python
