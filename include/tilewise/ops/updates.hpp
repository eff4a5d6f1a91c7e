#pragma once

// One step of an optimizer as a function. The results are new, each with the dtype of its input.

#include <tilewise/value.hpp>

namespace tilewise {

/// The parameter, `exp_avg`, `exp_avg_sq` and, for AMSGrad, `max_exp_avg_sq` after step number
/// `step`, which counts from 1. With `decoupled` it is AdamW.
/// @python function
OptionalTensors adam_step(const Tensor& param, const Tensor& grad, const Tensor& exp_avg,
                          const Tensor& exp_avg_sq, const OptionalTensor& max_exp_avg_sq,
                          int64_t step, double lr, double beta1, double beta2, double eps,
                          double weight_decay, bool decoupled);

/// The parameter and, with a `momentum`, its buffer after a step. The first step has no buffer yet.
/// @python function
OptionalTensors sgd_step(const Tensor& param, const Tensor& grad,
                         const OptionalTensor& momentum_buffer, double lr, double momentum,
                         double dampening, double weight_decay, bool nesterov);

}  // namespace tilewise
