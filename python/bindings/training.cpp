// The cores of modules and optimizers. `tilewise.nn` and `tilewise.optim` give them Python's ways.

#include "bindings/ops.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>

namespace tilewise::python {
namespace {

using nn::Module;

void bind_module(nb::module_& module) {
  nb::class_<Module>(module, "_Module")
      .def(nb::init<>())
      .def("forward", &Module::forward, "input"_a)
      .def("register_parameter", &Module::register_parameter)
      .def("register_buffer", &Module::register_buffer)
      .def("register_module", &Module::register_module<Module>)
      .def("unregister", &Module::unregister)
      .def("child", &Module::child)
      .def("is_parameter",
           [](const Module& self, std::string_view name) {
             return self.role(name) == Module::Role::parameter;
           })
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

void bind_layers(nb::module_& module) {
  nb::class_<nn::Linear, Module>(module, "_Linear").def(nb::init<int64_t, int64_t, bool>());
  nb::class_<nn::Embedding, Module>(module, "_Embedding")
      .def(nb::init<int64_t, int64_t, std::optional<int64_t>>(), "rows"_a, "width"_a,
           "padding_idx"_a.none())
      .def_rw("padding_idx", &nn::Embedding::padding_idx);
  nb::class_<nn::LayerNorm, Module>(module, "_LayerNorm")
      .def(nb::init<const Ints&, double, bool, bool>())
      .def_rw("eps", &nn::LayerNorm::eps);
  nb::class_<nn::GroupNorm, Module>(module, "_GroupNorm")
      .def(nb::init<int64_t, int64_t, double, bool>())
      .def_rw("num_groups", &nn::GroupNorm::num_groups)
      .def_rw("eps", &nn::GroupNorm::eps);
  nb::class_<nn::Dropout, Module>(module, "_Dropout")
      .def(nb::init<double>())
      .def_rw("p", &nn::Dropout::p);
  using Attention = nn::MultiheadAttention;
  nb::class_<Attention, Module>(module, "_MultiheadAttention")
      .def(nb::init<int64_t, int64_t, double, bool, bool>())
      .def_rw("dropout", &Attention::dropout)
      .def_rw("batch_first", &Attention::batch_first)
      .def(
          "attend",
          [](Attention& self, const Tensor& query, const Tensor& key, const Tensor& value,
             const OptionalTensor& key_padding_mask, const OptionalTensor& attn_mask,
             bool is_causal, bool need_weights, bool average) {
            return self.attend(query, key, value,
                               {key_padding_mask, attn_mask, is_causal, need_weights, average});
          },
          "query"_a, "key"_a, "value"_a, "key_padding_mask"_a.none(), "attn_mask"_a.none(),
          "is_causal"_a, "need_weights"_a, "average"_a);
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
              throw ValueError(
                  "param_groups: groups are added with add_param_group, and cannot be removed");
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
