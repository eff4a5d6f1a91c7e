#include "nn/update.hpp"

#include "dispatch/update_rule.hpp"
#include "ops/elementwise.hpp"

#include <cmath>

namespace tilewise::optim {
namespace {

const Op update_op(
    "update", +[](const fused::Update& update) {
      const Tensor& weight = update.master.value_or(update.parameter);
      if (update.master) {
        compute_into(weight, {weight, update.parameter}, [&](In exact, In rounded) {
          return choose(equal(exact.rounded_to(update.parameter.dtype()), rounded), exact, rounded);
        });
      }
      const UpdateRule<double> rule(update);
      if (update.first) {
        compute_into(*update.first, {*update.first, update.grad, weight},
                     [&](In sum, In g, In w) { return rule.first(sum, g, w); });
      }
      if (update.second) {
        compute_into(*update.second, {*update.second, update.grad, weight},
                     [&](In sum, In g, In w) { return rule.second(sum, g, w); });
      }
      if (const auto& largest = update.largest_second)
        compute_into(*largest, {*largest, *update.second}, instruction<Opcode::maximum>);
      compute_into(weight,
                   {weight, update.grad, update.first.value_or(weight),
                    update.largest_second.value_or(update.second.value_or(weight))},
                   [&](In w, In g, In first, In second) {
                     return rule.stepped(w, g, first, second.apply(Opcode::sqrt));
                   });
      if (update.master) transfer(update.parameter, weight);
    });

}  // namespace

void check(std::string_view op, const Settings& settings) {
  for (const auto& [what, value] : {std::pair("lr", settings.lr), std::pair("eps", settings.eps),
                                    std::pair("momentum", settings.momentum),
                                    std::pair("weight_decay", settings.weight_decay.value_or(0))}) {
    if (!(value >= 0) || std::isinf(value))
      fail(op, "{} must be finite and at least 0, not {}", what, value);
  }
  for (const double beta : settings.betas) {
    if (!(beta >= 0 && beta < 1)) fail(op, "betas must be at least 0 and below 1, not {}", beta);
  }
  if (settings.nesterov && (settings.momentum == 0 || settings.dampening != 0))
    fail(op, "nesterov needs a momentum and no dampening");
}

void apply(fused::Update update, Optimizer::Algorithm algorithm, const Settings& settings,
           int64_t step, bool had_first) {
  using Algorithm = Optimizer::Algorithm;
  if (update.parameter.numel() == 0) return;
  const double decay = settings.weight_decay.value_or(0);
  if (algorithm == Algorithm::adamw) {
    update.shrink = 1 - settings.lr * decay;
  } else {
    update.coupled_decay = decay;
  }
  const auto steps = static_cast<double>(step);
  if (algorithm == Algorithm::sgd) {
    update.first_keep = settings.momentum;
    update.first_gain = had_first ? 1 - settings.dampening : 1;
    update.first_rate = settings.nesterov ? settings.lr * settings.momentum : settings.lr;
    update.grad_rate = settings.nesterov || !update.first ? settings.lr : 0;
  } else {
    const auto [beta1, beta2] = settings.betas;
    update.first_keep = beta1;
    update.first_gain = 1 - beta1;
    update.second_keep = beta2;
    update.root_gain = 1 / std::sqrt(1 - std::pow(beta2, steps));
    update.eps = settings.eps;
    update.first_rate = settings.lr / (1 - std::pow(beta1, steps));
  }

  for (const OptionalTensor& written :
       {OptionalTensor(update.parameter), update.master, update.first, update.second}) {
    if (written) written->storage()->will_write();
  }
  update_op(update);
}

}  // namespace tilewise::optim
