// `x[key]` and `x[key] = value`.

#include "bindings/ops.hpp"

#include <fmt/format.h>

namespace tilewise::python {
namespace {

using Indices = SmallVector<Index, 8>;

/// An integer, a slice, `...` or None. Anything else stands for a tensor.
std::optional<Index> read_basic(nb::handle item) {
  PyObject* const object = item.ptr();
  if (PySlice_Check(object)) {
    Py_ssize_t start = 0;
    Py_ssize_t stop = 0;
    Py_ssize_t step = 0;
    if (PySlice_Unpack(object, &start, &stop, &step) < 0) throw nb::python_error();
    return Slice{.start = start, .stop = stop, .step = step};
  }
  if (object == Py_Ellipsis) return ellipsis;
  if (item.is_none()) return newaxis;
  if (!PyLong_CheckExact(object) &&
      (PyBool_Check(object) || PyIndex_Check(object) == 0 || nb::hasattr(item, "__dlpack__"))) {
    return std::nullopt;
  }
  const int64_t position = PyNumber_AsSsize_t(object, PyExc_IndexError);
  if (position == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return position;
}

std::span<PyObject* const> items_of(PyObject* const& key) {
  if (!PyTuple_Check(key)) return {&key, 1};
  return {PySequence_Fast_ITEMS(key), static_cast<std::size_t>(PyTuple_GET_SIZE(key))};
}

std::vector<AnyIndex> read_indices(PyObject* key) {
  std::vector<AnyIndex> indices;
  for (const nb::handle item : items_of(key)) {
    if (const std::optional<Index> basic = read_basic(item)) {
      indices.emplace_back(*basic);
    } else if (PyFloat_Check(item.ptr()) || PyUnicode_Check(item.ptr())) {
      throw TypeError(
          fmt::format("index: an index must be an integer, a slice, ..., None, or an array of "
                      "integers or bools, not {}",
                      nb::inst_name(item).c_str()));
    } else {
      indices.emplace_back(as_tensor(item));
    }
  }
  return indices;
}

Tensor get_item(const Tensor& self, nb::handle key) {
  PyObject* const object = key.ptr();
  Indices indices;
  for (const nb::handle item : items_of(object)) {
    const std::optional<Index> basic = read_basic(item);
    if (!basic) return index(self, read_indices(object));
    indices.push_back(*basic);
  }
  return self[std::span<const Index>(indices)];
}

void set_item(const Tensor& self, nb::handle key, nb::handle value) {
  const std::optional<Scalar> scalar = read_scalar(value, !nb::hasattr(value, "__dlpack__"));
  const std::optional<Tensor> source =
      scalar ? std::nullopt : std::optional(as_tensor(value, self.dtype()));
  index_put_(self, read_indices(key.ptr()), scalar ? Value(*scalar) : Value(*source));
}

}  // namespace

void bind_indexing(TensorClass& tensor) {
  tensor.def("__getitem__", &get_item, "key"_a.none(),
             "A view by integers, slices of any step, `...` and `None`; a copy by integer or bool "
             "arrays.");
  tensor.def("__setitem__", &set_item, "key"_a.none(), "value"_a,
             "Writes a number, or anything that `asarray` takes, broadcast and cast.");
  tensor.def(
      "index_put_",
      [](Held self, const nb::typed<nb::sequence, nb::any>& indices, const Operand& values,
         bool accumulate) {
        return to_python(
            index_put_(*self.p, read_indices(nb::tuple(indices).ptr()), values.value(), accumulate),
            self);
      },
      "indices"_a, "values"_a, "accumulate"_a = false,
      "`self[indices] = values`, or with `accumulate` a sum of all that go to each place.");
}

}  // namespace tilewise::python
