#pragma once

#include <tilewise/operators.hpp>

#include "ops/support.hpp"

namespace tilewise {

/// The rule of a view of a part of the input. `select` takes that part of any tensor of its shape.
template <class Select>
autodiff::Rule added_to_part(const Select& select) {
  return [select](const Tensor& grad, Inputs& inputs) { inputs.add_at(0, select, grad); };
}

/// The rule of an op that keeps the elements' order.
autodiff::Rule reshaped_back(const Tensor& input);

}  // namespace tilewise
