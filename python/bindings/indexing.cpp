// `x[key]` and `x[key] = value`.

#include "bindings/ops.hpp"

#include <fmt/format.h>

namespace tilewise::python {
namespace {

using Indices = SmallVector<Index, 8>;

Index read_index(nb::handle item) {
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
  if (PyBool_Check(object) || PyIndex_Check(object) == 0) {
    throw TypeError(fmt::format("index: an index must be an integer, a slice, ... or None, not {}",
                                nb::inst_name(item).c_str()));
  }
  const int64_t position = PyNumber_AsSsize_t(object, PyExc_IndexError);
  if (position == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return position;
}

Tensor get_item(const Tensor& self, nb::handle key) {
  if (!PyTuple_Check(key.ptr())) return self[read_index(key)];
  Indices indices;
  for (const nb::handle item : nb::borrow<nb::tuple>(key)) indices.push_back(read_index(item));
  return self[std::span<const Index>(indices)];
}

void set_item(const Tensor& self, nb::handle key, nb::handle value) {
  const Tensor target = get_item(self, key);
  if (const std::optional<Scalar> scalar = read_scalar(value, false)) {
    target.fill_(*scalar);
    return;
  }
  const auto source =
      nb::cast<Tensor>(nb::isinstance<Tensor>(value)
                           ? nb::borrow(value)
                           : nb::module_::import_("tilewise").attr("asarray")(value, self.dtype()));
  target.copy_(source);
}

}  // namespace

void bind_indexing(TensorClass& tensor) {
  tensor.def("__getitem__", &get_item, "key"_a.none(),
             "A view, by integers, slices of any step, `...` and `None`.");
  tensor.def("__setitem__", &set_item, "key"_a.none(), "value"_a,
             "Writes a number, or anything that `asarray` takes, broadcast and cast.");
}

}  // namespace tilewise::python
