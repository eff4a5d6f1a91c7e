#pragma once

#include "step.hpp"

namespace tilewise::fuzz {

/// Runs a step, and throws a `Finding` unless the reference backend gives the same result,
/// gradients or refusal. That gets copies of the same inputs, so no error adds up over a program.
OptionalTensor run_against_reference(const Step& step, const Tensors& inputs);

/// Small integers that differ from place to place, for the gradient of `output`.
Tensor weights_for(const Tensor& output);

}  // namespace tilewise::fuzz
