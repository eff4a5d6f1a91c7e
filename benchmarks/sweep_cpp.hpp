#pragma once

// The fixed part of the module that sweep_cpp.py writes and compiles.

#include <tilewise/tilewise.hpp>

#include <nanobind/nanobind.h>
#include <nanobind/stl/vector.h>

#include <functional>

namespace tilewise::sweep {

using Numbers = std::vector<int64_t>;
using Formula = Tensors (*)(const Tensors& inputs, const Numbers& numbers);

inline Tensors as_list(Tensor result) { return {std::move(result)}; }
inline Tensors as_list(Tensors results) { return results; }
inline Tensors as_list(const Extremes& result) { return {result.values, result.indices}; }

inline Tensor dense(const Tensor& view) { return clone(view); }
inline Tensors dense(Tensors views) {
  for (Tensor& view : views) view = clone(view);
  return views;
}

inline Tensors gradients(const Tensors& leaves, const Tensor& output, const Tensor& seed) {
  for (const Tensor& leaf : leaves) leaf.set_grad(std::nullopt);
  output.backward(seed, true);
  Tensors grads;
  for (const Tensor& leaf : leaves) grads.push_back(leaf.grad().value());
  return grads;
}

struct Job {
  std::function<Tensors()> run;
};

inline void bind(nanobind::module_& module, const std::vector<Formula>& formulas) {
  nanobind::class_<Job>(module, "Job")
      .def("__call__", [](const Job& job) { return job.run(); })
      .def("repeat", [](const Job& job, int calls) {
        for (int i = 0; i < calls; ++i) job.run();
      });
  module.def("forward", [formulas](int index, const Tensors& inputs, const Numbers& numbers) {
    return Job{[=, formula = formulas.at(index)] { return formula(inputs, numbers); }};
  });
  module.def("backward", [](const Tensors& leaves, const Tensor& output, const Tensor& seed) {
    return Job{[=] { return gradients(leaves, output, seed); }};
  });
}

}  // namespace tilewise::sweep
