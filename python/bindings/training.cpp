// The cores of modules and optimizers. `tilewise.nn` and `tilewise.optim` give them Python's ways.

#include "bindings/ops.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/tuple.h>

namespace tilewise::python {
namespace {

using nn::Module;

void bind_module(nb::module_& module) {
  nb::class_<Module>(module, "_Module")
      .def(nb::init<>())
      .def("register_parameter", &Module::register_parameter)
      .def("register_buffer", &Module::register_buffer)
      .def("register_module", &Module::register_module<Module>)
      .def("unregister", &Module::unregister)
      .def("tensor", &Module::tensor)
      .def("named_parameters", &Module::named_parameters)
      .def("named_buffers", &Module::named_buffers)
      .def("named_state", &Module::named_state)
      .def("load_state_dict",
           [](Module& self, const TensorMap& state, bool strict) {
             nn::Mismatch mismatch = self.load_state_dict(state, strict);
             return std::pair(std::move(mismatch.missing_keys),
                              std::move(mismatch.unexpected_keys));
           })
      .def_prop_rw("training", &Module::training, &Module::train)
      .def("zero_grad", &Module::zero_grad)
      .def("to", [](Module& self, const nb::args& targets) { self.to(read_targets(targets, {})); });
}

/// The checked and initialised parameters of a new layer.
template <class Layer, class... Args>
nn::NamedTensors initial(Args... args) {
  return Layer(args...).named_parameters();
}

void bind_layers(nb::module_& module) {
  module.def("_linear_parameters", &initial<nn::Linear, int64_t, int64_t, bool>);
  module.def("_embedding_parameters",
             &initial<nn::Embedding, int64_t, int64_t, std::optional<int64_t>>, "rows"_a, "width"_a,
             "padding_idx"_a.none());
  module.def("_layer_norm_parameters", &initial<nn::LayerNorm, const Ints&, double, bool, bool>);
  module.def("_group_norm_parameters", &initial<nn::GroupNorm, int64_t, int64_t, double, bool>);
  module.def("_attention_parameters",
             &initial<nn::MultiheadAttention, int64_t, int64_t, double, bool>);
  module.def(
      "_multi_head_attention",
      [](const std::tuple<Tensor, OptionalTensor, Tensor, OptionalTensor, int64_t, double, bool>&
             layer,
         const Tensor& query, const Tensor& key, const Tensor& value,
         const std::tuple<OptionalTensor, OptionalTensor, bool, bool, bool>& options) {
        return nn::multi_head_attention(std::make_from_tuple<nn::AttentionLayer>(layer), query, key,
                                        value, std::make_from_tuple<nn::AttentionOptions>(options));
      });
}

void bind_optimizer(nb::module_& module) {
  using optim::Optimizer;
  using optim::Settings;
  nb::class_<Settings>(module, "_Settings")
      .def(nb::init<>())
      .def_rw("lr", &Settings::lr)
      .def_rw("weight_decay", &Settings::weight_decay)
      .def_rw("betas", &Settings::betas)
      .def_rw("eps", &Settings::eps)
      .def_rw("momentum", &Settings::momentum)
      .def_rw("dampening", &Settings::dampening)
      .def_rw("nesterov", &Settings::nesterov);
  nb::enum_<Optimizer::Algorithm>(module, "_Algorithm")
      .value("sgd", Optimizer::Algorithm::sgd)
      .value("adam", Optimizer::Algorithm::adam)
      .value("adamw", Optimizer::Algorithm::adamw);
  nb::class_<Optimizer>(module, "_Optimizer")
      .def(nb::init<Optimizer::Algorithm>())
      .def("add_group", &Optimizer::add_group)
      .def_prop_rw(
          "settings",
          [](Optimizer& self) {
            return std::vector(self.settings().begin(), self.settings().end());
          },
          [](Optimizer& self, const std::vector<Settings>& settings) {
            if (settings.size() != self.settings().size())
              throw ValueError("settings: there must be one for each group");
            std::ranges::copy(settings, self.settings().begin());
          })
      .def("step", [](Optimizer& self) { self.step(); })
      .def("zero_grad", &Optimizer::zero_grad)
      .def("state_dict", &Optimizer::state_dict)
      .def("load_state_dict", &Optimizer::load_state_dict);
  module.def("_clip_grad_norm", &optim::clip_grad_norm_);
}

}  // namespace

void bind_training(nb::module_& module) {
  bind_module(module);
  bind_layers(module);
  bind_optimizer(module);
}

}  // namespace tilewise::python
