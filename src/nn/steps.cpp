#include <tilewise/ops/creation.hpp>
#include <tilewise/ops/updates.hpp>

#include "nn/update.hpp"
#include "ops/support.hpp"

namespace tilewise {
namespace {

using Algorithm = optim::Optimizer::Algorithm;

/// Steps wide copies of `state`, which is the parameter and its three running values.
OptionalTensors stepped(std::string_view op, Algorithm algorithm, const optim::Settings& settings,
                        int64_t step, bool had_first, const Tensor& grad,
                        const OptionalTensors& state) {
  const NoGrad no_grad;
  optim::check(op, settings);
  const Options wide(compute_type(state[0]->dtype()), state[0]->layout(), state[0]->device());
  OptionalTensors results;
  for (const OptionalTensor& tensor : state) {
    if (tensor) require_float(op, tensor->dtype());
    common_device(op, {grad, or_none(tensor)});
    if (tensor && tensor->shape() != grad.shape())
      fail(op, "all tensors must have the gradient's shape {}, not {}", text(grad.shape()),
           text(tensor->shape()));
    results.push_back(tensor ? OptionalTensor(empty(grad.shape(), wide).copy_(*tensor))
                             : std::nullopt);
  }
  optim::apply({*results[0], grad.to(wide), std::nullopt, results[1], results[2], results[3]},
               algorithm, settings, step, had_first);
  for (std::size_t i = 0; i < state.size(); ++i) {
    if (state[i]) results[i] = results[i]->to({state[i]->dtype(), state[i]->layout()});
  }
  return results;
}

}  // namespace

OptionalTensors adam_step(const Tensor& param, const Tensor& grad, const Tensor& exp_avg,
                          const Tensor& exp_avg_sq, const OptionalTensor& max_exp_avg_sq,
                          int64_t step, double lr, double beta1, double beta2, double eps,
                          double weight_decay, bool decoupled) {
  if (step < 1)
    fail("adam_step", "step counts from 1, and its bias correction would divide by 0 at {}", step);
  return stepped("adam_step", decoupled ? Algorithm::adamw : Algorithm::adam,
                 {lr, weight_decay, {beta1, beta2}, eps}, step, true, grad,
                 {param, exp_avg, exp_avg_sq, max_exp_avg_sq});
}

OptionalTensors sgd_step(const Tensor& param, const Tensor& grad,
                         const OptionalTensor& momentum_buffer, double lr, double momentum,
                         double dampening, double weight_decay, bool nesterov) {
  OptionalTensor buffer;
  if (momentum != 0) buffer = momentum_buffer ? *momentum_buffer : zeros_like(param);
  OptionalTensors results =
      stepped("sgd_step", Algorithm::sgd,
              {.lr = lr,
               .weight_decay = weight_decay,
               .momentum = momentum,
               .dampening = dampening,
               .nesterov = nesterov},
              1, momentum_buffer.has_value(), grad, {param, buffer, std::nullopt, std::nullopt});
  results.resize(2);
  return results;
}

}  // namespace tilewise
