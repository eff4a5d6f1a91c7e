// Views that reorder dims.

#include <tilewise/ops/views.hpp>

#include "ops/support.hpp"

#include <numeric>

namespace tilewise {
namespace {

const Op permute_op(
    "permute", +[](const Tensor& input, const Ints& dims) {
      View view;
      view.base = input.view().base;
      for (const int64_t dim : dims) view.axes.push_back(input.view().axes[dim]);
      return input.with_view(view);
    });

Tensor permuted(const Tensor& input, const Ints& dims) {
  return derived("permute", input, permute_op(input, dims), [&] {
    Ints back = dims;
    for (int dim = 0; dim < input.ndim(); ++dim) back[dims[dim]] = dim;
    return [back](const Tensor& grad, Inputs& inputs) { inputs.add(0, permute_op(grad, back)); };
  });
}

}  // namespace

Tensor permute(const Tensor& input, const Ints& dims) {
  if (std::ssize(dims) != input.ndim()) {
    fail("permute", "dims {} must name each of the {} dims of shape {}", text(dims), input.ndim(),
         text(input.shape()));
  }
  return permuted(input, resolve_dims("permute", input.shape(), dims));
}

Tensor transpose(const Tensor& input, int64_t dim0, int64_t dim1) {
  const int first = resolve_dim("transpose", input.shape(), dim0);
  const int second = resolve_dim("transpose", input.shape(), dim1);
  Ints dims(input.ndim(), 0);
  std::iota(dims.begin(), dims.end(), 0);
  if (first != second) std::swap(dims[first], dims[second]);
  return permuted(input, dims);
}

Tensor t(const Tensor& input) {
  if (input.ndim() > 2) {
    fail("t", "shape {} has more than 2 dims; use transpose or permute", text(input.shape()));
  }
  return transpose(input, 0, -1);
}

Tensor movedim(const Tensor& input, const Ints& source, const Ints& destination) {
  if (source.size() != destination.size()) {
    fail("movedim", "source {} and destination {} must have the same length", text(source),
         text(destination));
  }
  const Ints from = resolve_dims("movedim", input.shape(), source);
  const Ints to = resolve_dims("movedim", input.shape(), destination);
  const DimSet moved = dim_set(from);
  Ints dims;
  for (int place = 0, kept = 0; place < input.ndim(); ++place) {
    if (const int64_t* const target = std::ranges::find(to, place); target != to.end()) {
      dims.push_back(from[target - to.begin()]);
      continue;
    }
    while (moved[kept]) ++kept;
    dims.push_back(kept++);
  }
  return permuted(input, dims);
}

}  // namespace tilewise
