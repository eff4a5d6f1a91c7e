#include <tilewise/ops/movement.hpp>
#include <tilewise/ops/views.hpp>

#include "ops/block_floats.hpp"
#include "ops/support.hpp"

namespace tilewise {
namespace {

/// As in PyTorch, a tensor of shape [0] joins tensors of any shape.
bool is_placeholder(const Tensor& tensor) { return tensor.ndim() == 1 && tensor.numel() == 0; }

const Tensor& first_shaped(const Tensors& tensors) {
  const auto found = std::ranges::find_if_not(tensors, is_placeholder);
  return found == tensors.end() ? tensors.front() : *found;
}

const Op cat_op(
    "cat", +[](const Tensors& tensors, int64_t dim) {
      Ints sizes = first_shaped(tensors).shape().sizes();
      sizes[dim] = 0;
      DType dtype = tensors.front().dtype();
      for (const Tensor& tensor : tensors) {
        dtype = promote_types(dtype, tensor.dtype());
        if (!is_placeholder(tensor))
          sizes[dim] = checked_add("cat", sizes[dim], tensor.shape()[dim]);
      }
      Tensor output =
          new_tensor("cat", sizes, dtype, tensors.front().layout(), tensors.front().device());
      TransferBatch batch;
      int64_t start = 0;
      for (const Tensor& tensor : tensors) {
        if (is_placeholder(tensor)) continue;
        Operand place(output);
        place.view.slice(static_cast<int>(dim), start, tensor.shape()[dim]);
        batch.add(place, tensor);
        start += tensor.shape()[dim];
      }
      batch.flush();
      return output;
    });

Tensor joined(const Tensors& tensors, int dim) {
  if (std::ranges::any_of(tensors, is_packed)) {
    DType dtype = tensors.front().dtype();
    for (const Tensor& tensor : tensors) dtype = promote_types(dtype, tensor.dtype());
    Tensors plain;
    for (const Tensor& tensor : tensors)
      plain.push_back(tensor.to(is_block_float(dtype) ? float32 : dtype));
    return repacked(joined(plain, dim), dtype);
  }
  const std::vector<Value> values(tensors.begin(), tensors.end());
  common_device("cat", values);
  Recorder recorder("cat", values);
  Tensor output = cat_op(tensors, dim);
  if (!recorder) return output;
  // A placeholder takes no part, and is marked by -1.
  Ints lengths;
  for (const Tensor& tensor : tensors)
    lengths.push_back(is_placeholder(tensor) ? -1 : tensor.shape()[dim]);
  recorder.finish(output, [lengths, dim](const Tensor& grad, Inputs& inputs) {
    int64_t start = 0;
    for (std::size_t i = 0; i < lengths.size(); ++i) {
      if (lengths[i] < 0) continue;
      inputs.add(i, narrow(grad, dim, start, lengths[i]));
      start += lengths[i];
    }
  });
  return output;
}

}  // namespace

Tensor cat(const Tensors& tensors, int64_t dim) {
  if (tensors.empty()) fail("cat", "there must be at least one tensor");
  const Shape& shape = first_shaped(tensors).shape();
  if (shape.rank() == 0) fail("cat", "tensors of rank 0 have no dim to join on; use stack");
  const int axis = resolve_dim("cat", shape, dim);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Shape& other = tensors[i].shape();
    bool matches = other.rank() == shape.rank();
    for (int d = 0; matches && d < shape.rank(); ++d) matches = d == axis || other[d] == shape[d];
    if (!matches && !is_placeholder(tensors[i])) {
      fail("cat", "shapes must match except in dim {}, but tensor {} has {} and an earlier one {}",
           dim, i, text(other), text(shape));
    }
  }
  return joined(tensors, axis);
}

Tensor stack(const Tensors& tensors, int64_t dim) {
  if (tensors.empty()) fail("stack", "there must be at least one tensor");
  const Shape& shape = tensors.front().shape();
  const int axis = resolve_new_dim("stack", shape, dim);
  Tensors layers;
  layers.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    if (tensor.shape() != shape) {
      fail("stack", "shapes must be equal, but tensor {} has {} and tensor 0 has {}", layers.size(),
           text(tensor.shape()), text(shape));
    }
    layers.push_back(unsqueeze(tensor, axis));
  }
  return joined(layers, axis);
}

}  // namespace tilewise
