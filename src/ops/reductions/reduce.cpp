#include "ops/reductions/reduce.hpp"

namespace tilewise {

Reducing::Reducing(std::string_view op, const Tensor& input, const Dims& dims, bool keepdim)
    : op_(op),
      input_(input),
      dims_(dims && !dims->empty() ? dim_set(resolve_dims(op, input.shape(), *dims)) : ~DimSet()) {
  for (int dim = 0; dim < input.ndim(); ++dim) {
    if (keepdim || !dims_[dim]) output_sizes_.push_back(dims_[dim] ? 1 : input.shape()[dim]);
    if (dims_[dim]) count_ *= input.shape()[dim];
  }
}

const Reducing& Reducing::nonempty() const {
  if (count_ == 0) fail(op_, "a reduced dim of shape {} has no elements", text(input_.shape()));
  return *this;
}

Tensor Reducing::output(DType dtype, Layout layout) const {
  return new_tensor(op_, output_sizes_, dtype, layout);
}

void Reducing::run(Reduction reduction, const Tensor* first, const Tensor* second) const {
  std::array<std::optional<Operand>, 2> outputs;
  for (int i = 0; const Tensor* tensor : {first, second}) {
    std::optional<Operand>& output = outputs[i++];
    if (tensor == nullptr) continue;
    View& view = output.emplace(*tensor).view;
    for (int dim = 0; view.rank() < input_.ndim(); ++dim) {
      if (dims_[dim]) view.axes.insert_at(dim, Axis{});
    }
  }
  reduction.dims = dims_.to_ullong();
  primitives::reduce(outputs[0] ? &*outputs[0] : nullptr, outputs[1] ? &*outputs[1] : nullptr,
                     input_, reduction);
}

Tensor Reducing::result(const Reduction& reduction, DType dtype) const {
  Tensor first = output(dtype);
  run(reduction, &first);
  return first;
}

Ints dims_from(int first, int rank) {
  Ints dims;
  for (int dim = first; dim < rank; ++dim) dims.push_back(dim);
  return dims;
}

}  // namespace tilewise
