#include "bindings/ops.hpp"

namespace tilewise::python {
namespace {

struct Parameter : Tensor {
  explicit Parameter(const Tensor& leaf) : Tensor(leaf) {}
};

using OneOrMore = std::variant<Tensor, Tensors>;

Tensors all_of(const OneOrMore& tensors) {
  const auto* const one = std::get_if<Tensor>(&tensors);
  return one != nullptr ? Tensors{*one} : std::get<Tensors>(tensors);
}

}  // namespace

void bind_autodiff(nb::module_& module, TensorClass& tensor) {
  tensor
      .def_prop_rw(
          "requires_grad", &Tensor::requires_grad,
          [](const Tensor& self, bool wanted) { self.requires_grad_(wanted); },
          "Whether gradients flow to this tensor.")
      .def(
          "requires_grad_",
          [](Held self, bool wanted) { return to_python(self.p->requires_grad_(wanted), self); },
          "requires_grad"_a = true,
          "Makes a float tensor that has no history a leaf whose gradient is kept, or undoes that.")
      .def_prop_ro("is_leaf", &Tensor::is_leaf, "False for the result of a recorded op.")
      .def_prop_rw("grad", &Tensor::grad, &Tensor::set_grad, nb::for_setter("grad"_a.none()),
                   "What `backward` has added up for a leaf, or for a tensor after `retain_grad`.")
      .def_prop_rw("data", &Tensor::detach, &Tensor::set_data,
                   "`detach()`. Assigning to it replaces a leaf's elements.")
      .def("detach", &Tensor::detach, "The same elements, without the history.")
      .def("retain_grad", &Tensor::retain_grad, "Keeps the gradient of a tensor that is no leaf.")
      .def("backward", &Tensor::backward, "gradient"_a = nb::none(), "retain_graph"_a = false,
           "Adds this tensor's gradient to the `grad` of each leaf that it was computed from.\n\n"
           "`gradient` is that of this tensor itself, and is 1 for a tensor of one element. What\n"
           "was saved for the pass is freed as it goes, unless `retain_graph` is set.");
  module.def(
      "grad",
      [](const OneOrMore& outputs, const OneOrMore& inputs,
         const std::optional<std::variant<Tensor, OptionalTensors>>& grad_outputs,
         bool retain_graph, bool allow_unused) {
        OptionalTensors seeds;
        if (grad_outputs)
          seeds = grad_outputs->index() == 0 ? OptionalTensors{std::get<0>(*grad_outputs)}
                                             : std::get<1>(*grad_outputs);
        return nb::tuple(
            to_python(grad(all_of(outputs), all_of(inputs), seeds, retain_graph, allow_unused)));
      },
      "outputs"_a, "inputs"_a, "grad_outputs"_a = nb::none(), "retain_graph"_a = false,
      nb::kw_only(), "allow_unused"_a = false,
      "The gradient of the sum of `outputs`, weighted by `grad_outputs`, for each of `inputs`.\n\n"
      "No `grad` is changed. An input that the outputs do not depend on is an error, or with\n"
      "`allow_unused` gives None.");
  module.def("is_grad_enabled", &is_grad_enabled, "Whether this thread's ops are recorded.");
  module.def("_set_grad_enabled", &set_grad_enabled, "enabled"_a);

  nb::class_<Parameter, Tensor>(
      module, "Parameter",
      "A leaf on the elements of `data`, which a module that it is assigned to will list.")
      .def(
          "__init__",
          [](Parameter* self, const Tensor& data, bool requires_grad) {
            new (self) Parameter(as_leaf(data.detach(), requires_grad));
          },
          "data"_a, "requires_grad"_a = true);
}

}  // namespace tilewise::python
