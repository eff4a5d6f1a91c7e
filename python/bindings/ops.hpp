#pragma once

// What the bindings of ops, generated or not, are made of.

#include "bindings/casters.hpp"

#include <nanobind/stl/variant.h>

namespace tilewise::python {

using namespace nb::literals;

using TensorClass = nb::class_<Tensor>;
/// A tensor, and the Python object that holds it.
using Held = nb::pointer_and_handle<Tensor>;
using TensorObject = nb::typed<nb::object, Tensor>;

/// A generated file's bindings, which the module adds when it is imported.
class OpFamily {
 public:
  using Bind = void (*)(nb::module_&, TensorClass&);
  explicit OpFamily(Bind bind) { all().push_back(bind); }
  static std::vector<Bind>& all();
};

/// A result that is `input` itself comes back as the same Python object.
inline TensorObject to_python(Tensor result, Held input = {}) {
  const bool same = input.p != nullptr && result.is(*input.p);
  return TensorObject(same ? nb::borrow(input.h) : nb::cast(std::move(result)));
}

/// The `out` argument: a tensor or None.
using HeldOut = std::optional<Held>;

inline Out out_of(const HeldOut& out) { return out ? Out(*out->p) : std::nullopt; }
inline TensorObject to_python(Tensor result, const HeldOut& out) {
  return to_python(std::move(result), out.value_or(Held{}));
}

inline Value value_of(const Operand& operand) { return operand.value(); }
inline std::optional<Value> value_of(const std::optional<Operand>& operand) {
  return operand ? std::optional(operand->value()) : std::nullopt;
}

/// A named tuple of the values and the indices.
using ExtremesObject = nb::typed<nb::object, Extremes>;
ExtremesObject to_python(Extremes extremes, Held input = {});

inline auto to_python(Tensors results, Held /*input*/ = {}) {
  auto tuple =
      nb::steal<nb::typed<nb::tuple, Tensor, nb::ellipsis>>(PyTuple_New(std::ssize(results)));
  if (!tuple.is_valid()) throw nb::python_error();
  for (std::size_t i = 0; i < results.size(); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, nb::cast(std::move(results[i])).release().ptr());
  }
  return tuple;
}

inline auto to_python(const OptionalTensors& results, Held /*input*/ = {}) {
  return nb::typed<nb::tuple, OptionalTensor, nb::ellipsis>(nb::tuple(nb::cast(results)));
}

using DeviceLike = std::variant<Device, std::string_view>;

inline Options options_of(std::optional<DType> dtype, std::optional<Layout> layout,
                          const std::optional<DeviceLike>& device) {
  Options options;
  options.dtype = dtype;
  options.layout = layout;
  if (device) {
    const auto* const name = std::get_if<std::string_view>(&*device);
    options.device = name != nullptr ? Device::named(*name) : std::get<Device>(*device);
  }
  return options;
}

/// The dtype, layout and device among the positional arguments of `to`, added to `options`.
Options read_targets(const nb::args& targets, Options options);

inline Tensor as_leaf(Tensor tensor, bool requires_grad) {
  tensor.requires_grad_(requires_grad);
  return tensor;
}

void bind_autodiff(nb::module_& module, TensorClass& tensor);
void bind_training(nb::module_& module);
void bind_files(nb::module_& module);
void bind_types(nb::module_& module);
void bind_runtime(nb::module_& module);
void bind_tensor(nb::module_& module, TensorClass& tensor);
void bind_indexing(TensorClass& tensor);
void bind_exchange(nb::module_& module, TensorClass& tensor);

}  // namespace tilewise::python
