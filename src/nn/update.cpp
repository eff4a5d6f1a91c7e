#include "nn/update.hpp"

#include "ops/elementwise.hpp"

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
      const auto decayed = [&](In g, In w) {
        return update.coupled_decay != 0 ? g + w * update.coupled_decay : g;
      };
      if (update.first) {
        compute_into(*update.first, {*update.first, update.grad, weight}, [&](In sum, In g, In w) {
          return sum * update.first_keep + decayed(g, w) * update.first_gain;
        });
      }
      if (update.second) {
        compute_into(*update.second, {*update.second, update.grad, weight},
                     [&](In sum, In g, In w) {
                       const Expr term = decayed(g, w);
                       return sum * update.second_keep + term * (1 - update.second_keep) * term;
                     });
      }
      compute_into(
          weight,
          {weight, update.grad, update.first.value_or(weight), update.second.value_or(weight)},
          [&](In w, In g, In first, In second) {
            Expr change = decayed(g, w) * update.grad_rate;
            if (update.first) change = change + first * update.first_rate;
            if (update.second)
              change = change / (second.apply(Opcode::sqrt) * update.root_gain + update.eps);
            return w * update.shrink - change;
          });
      if (update.master) transfer(update.parameter, weight);
    });

}  // namespace

void apply(const fused::Update& update) {
  for (const OptionalTensor& written :
       {OptionalTensor(update.parameter), update.master, update.first, update.second}) {
    if (written) written->storage()->will_write();
  }
  update_op(update);
}

}  // namespace tilewise::optim
