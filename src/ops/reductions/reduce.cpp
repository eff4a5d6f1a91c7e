#include "ops/reductions/reduce.hpp"

#include <tilewise/operators.hpp>
#include <tilewise/ops/reductions.hpp>

namespace tilewise {

Tensor Reduced::kept(const Tensor& result) const {
  View view = result.view();
  for (std::size_t i = 0; view.axes.size() < sizes.size(); ++i)
    view.axes.insert_at(dims[i], Axis{});
  return result.with_view(view);
}

Tensor Reduced::spread(const Tensor& result) const {
  return result.with_view(repeated_view(kept(result).view(), sizes));
}

Tensor Reduced::sum(const Tensor& terms, std::optional<DType> dtype) const {
  return tilewise::sum(terms, dims, true, dtype);
}

Reduced Reducing::reduced() const {
  Reduced reduced{.sizes = input_.shape().sizes()};
  for (int dim = 0; dim < input_.ndim(); ++dim) {
    if (dims_[dim]) reduced.dims.push_back(dim);
  }
  return reduced;
}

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
  return new_tensor(op_, output_sizes_, dtype, layout, input_.device());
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

Tensor shared_by(const Tensor& winners, const Reduced& over, const Tensor& grad) {
  return where(winners, over.kept(grad) / over.sum(winners, compute_type(grad.dtype())), 0);
}

Ints dims_from(int first, int rank) {
  Ints dims;
  for (int dim = first; dim < rank; ++dim) dims.push_back(dim);
  return dims;
}

}  // namespace tilewise
