#include "autodiff/inputs.hpp"

#include <tilewise/operators.hpp>
#include <tilewise/ops/creation.hpp>
#include <tilewise/ops/reductions.hpp>
#include <tilewise/ops/views.hpp>
#include <tilewise/program.hpp>

namespace tilewise::autodiff {

Tensor summed_to(const Tensor& grad, const Ints& sizes) {
  if (grad.shape().sizes() == sizes) return grad;
  // Negative for a source that was written with more leading 1s than its destination has.
  const int64_t added = grad.ndim() - std::ssize(sizes);
  Ints dims;
  for (int dim = 0; dim < grad.ndim(); ++dim) {
    if (grad.shape()[dim] != (dim < added ? 1 : sizes[dim - added])) dims.push_back(dim);
  }
  return view(dims.empty() ? grad : sum(grad, dims, true), sizes);
}

void accumulate(OptionalTensor& total, const Tensor& term) {
  if (total && Links::is_exclusive(*total)) {
    *total += term;
  } else {
    total = total ? *total + term : term;
  }
}

void Sum::add(const Tensor& grad) {
  const Tensor summed = summed_to(grad, node_->sizes);
  accumulate(value_, summed.to(node_->gradient_options()));
}

void Sum::add_in_place(bool wide, const std::function<void(const Tensor&)>& job) {
  if (wide && compute_type(node_->dtype) != node_->dtype) {
    const Tensor terms = zeros(node_->sizes, {float32, node_->layout, node_->device});
    job(terms);
    add(terms);
    return;
  }
  if (!value_) value_ = zeros(node_->sizes, node_->gradient_options());
  if (!Links::is_exclusive(*value_)) value_ = value_->clone();
  job(*value_);
}

void Inputs::add_at(std::size_t input, const std::function<Tensor(const Tensor&)>& select,
                    const Tensor& grad) {
  const bool is_first = wanted(input) && sums_[input]->is_empty();
  add_to_part(input, [&](const Tensor& total) {
    const Tensor part = select(total);
    is_first ? part.copy_(grad) : part += grad;
  });
}

}  // namespace tilewise::autodiff
