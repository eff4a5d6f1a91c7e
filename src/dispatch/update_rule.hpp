#pragma once

#include <tilewise/fused_ops.hpp>

namespace tilewise {

/// The formulas of an optimizer's step, on plain numbers or on the expressions of a program.
template <class Number>
class UpdateRule {
 public:
  explicit UpdateRule(const fused::Update& update)
      : has_first_(update.first),
        has_second_(update.second),
        coupled_decay_(update.coupled_decay),
        shrink_(update.shrink),
        first_keep_(update.first_keep),
        first_gain_(update.first_gain),
        second_keep_(update.second_keep),
        second_gain_(1 - update.second_keep),
        root_gain_(update.root_gain),
        eps_(update.eps),
        first_rate_(update.first_rate),
        grad_rate_(update.grad_rate) {}

  template <class Value>
  constexpr Value first(const Value& sum, const Value& grad, const Value& weight) const {
    return sum * first_keep_ + decayed(grad, weight) * first_gain_;
  }

  template <class Value>
  constexpr Value second(const Value& sum, const Value& grad, const Value& weight) const {
    const Value term = decayed(grad, weight);
    return sum * second_keep_ + term * second_gain_ * term;
  }

  /// `root` is the square root of the second sum.
  template <class Value>
  constexpr Value stepped(const Value& weight, const Value& grad, const Value& first,
                          const Value& root) const {
    Value change = decayed(grad, weight) * grad_rate_;
    if (has_first_) change = change + first * first_rate_;
    if (has_second_) change = change / (root * root_gain_ + eps_);
    return weight * shrink_ - change;
  }

 private:
  template <class Value>
  constexpr Value decayed(const Value& grad, const Value& weight) const {
    return coupled_decay_ != 0 ? grad + weight * coupled_decay_ : grad;
  }

  bool has_first_, has_second_;
  Number coupled_decay_, shrink_, first_keep_, first_gain_, second_keep_, second_gain_, root_gain_,
      eps_, first_rate_, grad_rate_;
};

}  // namespace tilewise
