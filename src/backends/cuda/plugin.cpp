#include <tilewise/backend.hpp>

#include "backends/cuda/gpu.hpp"
#include "backends/cuda/memory.hpp"
#include "backends/cuda/overrides.hpp"

void tilewise_plugin() {
  using namespace tilewise;
  std::vector<Device> devices;
  for (const int number : cuda::find_gpus())
    devices.emplace_back(*cuda::make_driver(number).release());
  Backend backend("cuda", nullptr);
  backend.set_devices(devices);
  backend.override_op("copy", cuda::copy);
  backend.override_op("map", cuda::map);
  backend.override_op("reduce", cuda::reduce);
  backend.override_op("scan", cuda::scan);
  backend.override_op("gather", cuda::gather);
  backend.override_op("scatter", cuda::scatter);
  backend.override_op("matmul", cuda::matmul);
  backend.override_op("generate", cuda::generate);
  backend.override_op("pack", cuda::pack);
  backend.override_op("softmax", cuda::softmax);
  backend.override_op("softmax_backward", cuda::softmax_backward);
  backend.override_op("layer_norm", cuda::layer_norm);
  backend.override_op("layer_norm_backward", cuda::layer_norm_backward);
  backend.override_op("group_norm", cuda::group_norm);
  backend.override_op("group_norm_backward", cuda::group_norm_backward);
  backend.override_op("update", cuda::update);
  register_backend(backend);
}
