// Views that add, drop, split, merge or repeat dims.

#include <tilewise/ops/views.hpp>

#include <tilewise/ops/movement.hpp>

#include "ops/views/gradients.hpp"

namespace tilewise {
namespace {

const Op view_op(
    "view", +[](const Tensor& input, const Ints& shape) {
      const std::optional<View> view = reshape_view(input.view(), shape, input.layout().is_tiled());
      if (!view) {
        fail("view",
             "the memory of this {} tensor of shape {} cannot be addressed as {}; use reshape",
             text(input.layout()), text(input.shape()), text(shape));
      }
      return input.with_view(*view);
    });

const Op expand_op(
    "expand", +[](const Tensor& input, const Ints& size) {
      return input.with_view(repeated_view(input.view(), size));
    });

Tensor viewed_as(const Tensor& input, const Ints& sizes) {
  return derived("view", input, view_op(input, sizes), [&] { return reshaped_back(input); });
}

}  // namespace

autodiff::Rule reshaped_back(const Tensor& input) {
  return [sizes = input.shape().sizes()](const Tensor& grad, Inputs& inputs) {
    inputs.add(0, reshape(grad, sizes));
  };
}

Tensor view(const Tensor& input, const Ints& shape) {
  return viewed_as(input, resolve_sizes("view", shape, input.numel()));
}

Tensor view(const Tensor& input, DType dtype) {
  if (itemsize(dtype) != itemsize(input.dtype()) ||
      (dtype != input.dtype() && (is_block_float(dtype) || is_block_float(input.dtype())))) {
    fail<TypeError>("view", "{} and {} have elements of different sizes", name(input.dtype()),
                    name(dtype));
  }
  if (dtype == input.dtype()) return viewed_as(input, input.shape().sizes());
  return {input.storage(), dtype, input.layout(), input.view()};
}

Tensor squeeze(const Tensor& input, const Dims& dim) {
  const DimSet chosen = dim ? dim_set(resolve_dims("squeeze", input.shape(), *dim)) : ~DimSet();
  Ints sizes;
  for (int i = 0; i < input.ndim(); ++i) {
    if (!chosen[i] || input.shape()[i] != 1) sizes.push_back(input.shape()[i]);
  }
  return viewed_as(input, sizes);
}

Tensor unsqueeze(const Tensor& input, int64_t dim) {
  Ints sizes = input.shape().sizes();
  sizes.insert_at(resolve_new_dim("unsqueeze", input.shape(), dim), 1);
  return viewed_as(input, sizes);
}

Tensor expand(const Tensor& input, const Ints& size) {
  const int64_t added = std::ssize(size) - input.ndim();
  if (added < 0) {
    fail("expand", "sizes {} have fewer dims than shape {}", text(size), text(input.shape()));
  }
  Ints sizes = size;
  for (int dim = 0; dim < input.ndim(); ++dim) {
    int64_t& wanted = sizes[dim + added];
    if (wanted == -1) wanted = input.shape()[dim];
    if (wanted != input.shape()[dim] && input.shape()[dim] != 1) {
      fail("expand", "only dims of size 1 can grow, but dim {} of shape {} would become {}", dim,
           text(input.shape()), wanted);
    }
  }
  checked_mul("expand", checked_volume("expand", sizes), itemsize(input.dtype()));
  return derived("expand", input, expand_op(input, sizes), pass_gradient);
}

}  // namespace tilewise
