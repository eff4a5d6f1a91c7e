#include "backends/cpu/overrides.hpp"
#include "dispatch/builtin.hpp"

namespace tilewise {

Backend make_cpu_backend(const Backend& reference) {
  Backend backend("cpu", &reference);
  backend.override_op("copy", cpu::copy);
  backend.override_op("map", cpu::map);
  backend.override_op("reduce", cpu::reduce);
  backend.override_op("scan", cpu::scan);
  backend.override_op("gather", cpu::gather);
  backend.override_op("scatter", cpu::scatter);
  backend.override_op("matmul", cpu::matmul);
  backend.override_op("summed_matmul", cpu::summed_matmul);
  backend.override_op("softmax", cpu::softmax);
  backend.override_op("layer_norm", cpu::layer_norm);
  backend.override_op("group_norm", cpu::group_norm);
  backend.override_op("attention", cpu::attention);
  backend.override_op("generate", cpu::generate);
  backend.override_op("softmax_backward", cpu::softmax_backward);
  backend.override_op("layer_norm_backward", cpu::layer_norm_backward);
  backend.override_op("group_norm_backward", cpu::group_norm_backward);
  backend.override_op("attention_backward", cpu::attention_backward);
  backend.override_op("update", cpu::update);
  backend.override_op("pack", cpu::pack);
  return backend;
}

}  // namespace tilewise
