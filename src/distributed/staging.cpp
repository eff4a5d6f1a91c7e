#include "distributed/staging.hpp"

#include "ops/block_floats.hpp"

namespace tilewise::distributed {

Tensor staged_collective(
    std::string_view op, const Tensor& input, DType plain, const std::function<Terms()>& check,
    const std::function<Tensor(const Tensor& values, const Ints& sizes)>& work) {
  OptionalTensor values;
  OptionalTensor result;
  const auto check_and_stage = [&] {
    Terms terms = check();
    values = unpacked(input.detach().to(Device::cpu()), plain);
    return terms;
  };
  collective(op, check_and_stage, [&](const Ints& sizes) { result = work(*values, sizes); });
  return result->to({input.dtype(), input.device()});
}

std::string described(const Tensor& tensor, Placement free_dim) {
  std::string sizes;
  for (int dim = 0; dim < tensor.ndim(); ++dim) {
    sizes += dim > 0 ? ", " : "";
    sizes += dim == free_dim ? "*" : std::to_string(tensor.shape()[dim]);
  }
  return fmt::format("{} [{}]", name(tensor.dtype()), sizes);
}

}  // namespace tilewise::distributed
