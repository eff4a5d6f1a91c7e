// A tensor's facts, conversions and Python protocols.

#include "bindings/ops.hpp"

#include <fmt/format.h>

#include <numeric>

namespace tilewise::python {
namespace {

nb::handle extremes_class;

/// A subclass of tuple that lives as long as the module.
nb::handle tuple_class(nb::module_& module, const char* name, const char* doc) {
  const auto members = nb::dict();
  members["__slots__"] = nb::tuple();
  members["__module__"] = "tilewise";
  members["__doc__"] = doc;
  const nb::handle type(reinterpret_cast<PyObject*>(&PyType_Type));
  const nb::handle tuple(reinterpret_cast<PyObject*>(&PyTuple_Type));
  module.attr(name) = type(name, nb::make_tuple(tuple), members);
  return module.attr(name);
}

template <class T>
void set_once(std::optional<T>& option, const T& value, std::string_view what) {
  if (option) throw TypeError(fmt::format("to: more than one {} was given", what));
  option = value;
}

const Tensor& matrix_of(const Operand& operand) {
  const Tensor* const tensor = operand.value().tensor();
  if (tensor == nullptr) throw TypeError("matmul: an operand is a number; use * to scale");
  return *tensor;
}

int64_t length(const Tensor& self) {
  if (self.ndim() == 0) throw TypeError("len: a tensor of rank 0 has no length");
  return self.shape()[0];
}

Tensor reverse_dims(const Tensor& self) {
  Ints dims(self.ndim(), 0);
  std::iota(std::reverse_iterator(dims.end()), std::reverse_iterator(dims.begin()), 0);
  return permute(self, dims);
}

void bind_facts(nb::module_& module, TensorClass& tensor) {
  const nb::handle shape_class = tuple_class(module, "Shape", "A tensor's logical sizes.");
  const nb::handle padded_class =
      tuple_class(module, "PaddedShape", "A tensor's sizes, rounded up to its layout's tiles.");
  const auto shape = [shape_class](const Tensor& self) {
    return shape_class(to_python(self.shape().sizes()));
  };
  tensor.def_prop_ro("shape", shape, nb::sig("def shape(self, /) -> Shape"), "The logical sizes.")
      .def_prop_ro(
          "padded_shape",
          [padded_class](const Tensor& self) {
            return padded_class(to_python(self.padded_shape().sizes()));
          },
          nb::sig("def padded_shape(self, /) -> PaddedShape"), "The sizes that `tobytes` lays out.")
      .def_prop_ro("ndim", &Tensor::ndim, "The rank.")
      .def_prop_ro("dtype", &Tensor::dtype, "The type of the elements.")
      .def_prop_ro("layout", &Tensor::layout, "The order of the elements in memory.")
      .def_prop_ro("device", &Tensor::device, "Where the memory is.")
      .def_prop_ro("nbytes", &Tensor::nbytes, "The size of `tobytes()`.")
      .def_prop_ro(
          "pad_value", [](const Tensor& self) { return self.padding().value; },
          "What `tobytes` writes round the logical elements.")
      .def("_shares_storage", [](const Tensor& self,
                                 const Tensor& other) { return self.storage() == other.storage(); })
      .def_prop_ro("_padded_to_tile", [](const Tensor& self) { return self.padding().to_tile; })
      .def("size", shape, nb::sig("def size(self) -> Shape"), "The shape, or the size of a dim.")
      .def(
          "size", [](const Tensor& self, int64_t dim) { return self.shape()[dim]; }, "dim"_a)
      .def("dim", &Tensor::ndim, "The rank.")
      .def("numel", &Tensor::numel, "The number of logical elements.")
      .def(
          "element_size", [](const Tensor& self) { return itemsize(self.dtype()); },
          "Bytes in one element.")
      .def("is_contiguous", &Tensor::is_contiguous, "Whether it is dense in its own layout.")
      .def(
          "data_ptr",
          [](const Tensor& self) { return reinterpret_cast<std::uintptr_t>(self.data()); },
          "The address of the first element.")
      .def_prop_ro("T", &reverse_dims, "A view with the dims reversed.")
      .def_prop_ro(
          "mT", [](const Tensor& self) { return transpose(self, -2, -1); },
          "A view with the last two dims swapped.");
}

void bind_conversions(TensorClass& tensor) {
  tensor.def(
      "to",
      [](Held self, const nb::args& targets, std::optional<DType> dtype,
         std::optional<Layout> layout, const std::optional<DeviceLike>& device,
         const std::optional<Scalar>& pad_value, bool copy, bool /*non_blocking*/) {
        const Options options = read_targets(targets, options_of(dtype, layout, device));
        const Tensor result = self.p->to(options, pad_value);
        return to_python(copy && result.is(*self.p) ? result.clone() : result, self);
      },
      "targets"_a, "dtype"_a = nb::none(), "layout"_a = nb::none(), "device"_a = nb::none(),
      "pad_value"_a = nb::none(), "copy"_a = false, "non_blocking"_a = false,
      "Converts to any of a layout, a dtype and a device, in one pass.\n\n"
      "Returns this tensor if nothing changes, unless `copy` is set. The result's padding is\n"
      "`pad_value`: by default 0, "
      "or the value that was given to `pad_to_tile`.\n`non_blocking` changes nothing.");
  tensor
      .def(
          "cpu", [](Held self) { return to_python(self.p->to(Device::cpu()), self); },
          "`to('cpu')`.")
      .def(
          "cuda",
          [](Held self, int index) {
            return to_python(self.p->to(Device::named(fmt::format("cuda:{}", index))), self);
          },
          "device"_a = 0, "`to` the GPU with this number.")
      .def_prop_ro(
          "is_cuda", [](const Tensor& self) { return self.device().name().starts_with("cuda:"); },
          "Whether it is on a GPU.");
  for (const auto& [method, dtype] :
       {std::pair("double", float64), std::pair("float", float32), std::pair("half", float16),
        std::pair("bfloat16", bfloat16), std::pair("long", int64), std::pair("int", int32),
        std::pair("bool", bool_)}) {
    tensor.def(
        method, [target = dtype](Held self) { return to_python(self.p->to(target), self); },
        fmt::format("`to({})`.", name(dtype)).c_str());
  }
}

void bind_protocols(TensorClass& tensor) {
  tensor
      .def("item", &Tensor::item, nb::sig("def item(self) -> typing.Any"),
           "The value of a tensor of one element.")
      .def("__repr__", [](const Tensor& self) { return to_string(self); })
      .def("__format__",
           [](Held self, const nb::str& spec) {
             const nb::object shown =
                 self.p->ndim() == 0 ? to_python(self.p->item()) : nb::str(self.h);
             return nb::str(shown.attr("__format__")(spec));
           })
      .def("__hash__", [](Held self) { return reinterpret_cast<std::intptr_t>(self.p) >> 4; })
      .def("__pos__", [](Held self) { return to_python(*self.p, self); })
      .def("__contains__",
           [](const Tensor& self, const Operand& item) {
             return any(eq(self, item.value())).item().as<bool>();
           })
      .def(
          "__matmul__",
          [](const Tensor& self, const Operand& other) { return matmul(self, matrix_of(other)); },
          nb::is_operator())
      .def(
          "__rmatmul__",
          [](const Tensor& self, const Operand& other) { return matmul(matrix_of(other), self); },
          nb::is_operator())
      .def(
          "where",
          [](const Tensor& self, const Tensor& condition, const Operand& other) {
            return where(condition, self, other.value());
          },
          "condition"_a, "other"_a, "This tensor where `condition` is true, else `other`.")
      .def("__len__", &length)
      .def(
          "__iter__",
          [](Held self) {
            length(*self.p);
            return nb::steal(PySeqIter_New(self.h.ptr()));
          },
          nb::sig("def __iter__(self) -> collections.abc.Iterator[Tensor]"))
      .def("__bool__", [](const Tensor& self) { return self.item().as<bool>(); })
      .def("__float__", [](const Tensor& self) { return self.item().as<double>(); })
      .def("__int__",
           [](const Tensor& self) { return nb::int_(to_python(self.item()).attr("__int__")()); })
      .def("__index__", [](const Tensor& self) {
        if (!is_integer(self.dtype()) || self.ndim() != 0) {
          throw TypeError("only an integer tensor of rank 0 can stand for an integer");
        }
        return nb::int_(to_python(self.item()));
      });
}

}  // namespace

Options read_targets(const nb::args& targets, Options options) {
  for (const nb::handle target : targets) {
    if (nb::isinstance<Layout>(target)) {
      set_once(options.layout, nb::cast<Layout>(target), "layout");
    } else if (DType dtype{}; nb::try_cast(target, dtype, false)) {
      set_once(options.dtype, dtype, "dtype");
    } else if (nb::isinstance<Device>(target)) {
      set_once(options.device, nb::cast<Device>(target), "device");
    } else if (nb::isinstance<nb::str>(target)) {
      set_once(options.device, Device::named(nb::cast<std::string_view>(target)), "device");
    } else if (nb::isinstance<Tensor>(target)) {
      const auto& other = nb::cast<const Tensor&>(target);
      set_once(options.dtype, other.dtype(), "dtype");
      set_once(options.device, other.device(), "device");
    } else {
      throw TypeError(fmt::format("to: {} is not a Tilewise layout, dtype or device",
                                  nb::repr(target).c_str()));
    }
  }
  return options;
}

ExtremesObject to_python(Extremes extremes, Held /*input*/) {
  return ExtremesObject(extremes_class(std::move(extremes.values), std::move(extremes.indices)));
}

void bind_tensor(nb::module_& module, TensorClass& tensor) {
  module.attr("Extremes") =
      nb::module_::import_("collections")
          .attr("namedtuple")("Extremes", "values indices", "module"_a = "tilewise");
  extremes_class = module.attr("Extremes");
  // NumPy then leaves `array + tensor` to the tensor.
  tensor.attr("__array_priority__") = 1000;
  bind_facts(module, tensor);
  bind_conversions(tensor);
  bind_protocols(tensor);
}

}  // namespace tilewise::python
