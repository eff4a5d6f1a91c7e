#include "ops/support.hpp"

#include "dispatch/crossing.hpp"

namespace tilewise {

Device common_device(std::string_view op, std::span<const Value> values) {
  std::optional<Device> common;
  for (const Value& value : values) {
    const Tensor* const tensor = value.tensor();
    if (tensor == nullptr || (tensor->ndim() == 0 && tensor->device().is_host())) continue;
    if (common && *common != tensor->device()) fail_mixed_devices(op, *common, tensor->device());
    common = tensor->device();
  }
  return common.value_or(Device::cpu());
}

Tensor brought(std::string_view op, const Tensor& tensor, const Options& options) {
  if (!tensor.device().is_host() && tensor.device() != *options.device)
    fail_mixed_devices(op, *options.device, tensor.device());
  return tensor.to(options);
}

}  // namespace tilewise
