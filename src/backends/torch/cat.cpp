#include "backends/torch/call.hpp"
#include "backends/torch/overrides.hpp"
#include "core/check.hpp"
#include "core/parallel.hpp"
#include "layout/algebra.hpp"

namespace tilewise::aten {

OptionalTensor cat(const Tensors& tensors, int64_t dim) {
  const DType dtype = tensors.front().dtype();
  const auto fits = [&](const Tensor& part) { return part.dtype() == dtype && can_view(part); };
  if (!std::ranges::all_of(tensors, fits)) return std::nullopt;

  Ints sizes = tensors.front().shape().sizes();
  sizes[dim] = 0;
  for (const Tensor& part : tensors) {
    sizes[dim] = checked_add("cat", sizes[dim], part.shape()[dim]);
    part.storage()->settle();
  }
  const int64_t bytes = checked_mul("cat", checked_volume("cat", sizes), itemsize(dtype));
  Tensor output = Tensor::unchecked(std::make_shared<Storage>(bytes), dtype, Layout::row_major(),
                                    dense_view(sizes));
  const LongCall long_call(bytes);
  call({"aten::cat", "out"}, tensors, dim, output);
  return output;
}

}  // namespace tilewise::aten
