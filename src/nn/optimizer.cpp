#include <tilewise/borrow.hpp>
#include <tilewise/ops/creation.hpp>
#include <tilewise/optim.hpp>

#include "core/dtype_kinds.hpp"
#include "nn/update.hpp"
#include "ops/support.hpp"

#include <set>

namespace tilewise::optim {
namespace {

using Algorithm = Optimizer::Algorithm;

std::string settings_key(std::size_t group) { return fmt::format("settings.{}", group); }
std::string steps_key(std::size_t slot) { return fmt::format("state.{}.step", slot); }

Options wide_like(const Tensor& parameter) {
  return {compute_type(parameter.dtype()), parameter.layout(), parameter.device()};
}

}  // namespace

std::string_view Optimizer::name() const {
  return std::array{"SGD", "Adam", "AdamW"}[static_cast<int>(algorithm_)];
}

std::string Optimizer::key(std::size_t slot, std::size_t kept) const {
  const std::array names{"master", algorithm_ == Algorithm::sgd ? "momentum_buffer" : "exp_avg",
                         "exp_avg_sq"};
  return fmt::format("state.{}.{}", slot, names[kept]);
}

void Optimizer::add_group(const Tensors& params, const Settings& settings) {
  check(name(), settings);
  std::set<const void*> seen;
  for (const Slot& slot : slots_) seen.insert(slot.parameter.id());
  for (const Tensor& parameter : params) {
    require_float(name(), parameter.dtype());
    if (!parameter.is_leaf())
      fail(name(), "the parameter of shape {} is the result of an op, not a leaf",
           text(parameter.shape()));
    if (!seen.insert(parameter.id()).second)
      fail(name(), "the parameter of shape {} is given twice", text(parameter.shape()));
  }
  for (const Tensor& parameter : params) slots_.push_back({parameter, settings_.size()});
  settings_.push_back(settings);
  settings_.back().weight_decay =
      settings.weight_decay.value_or(algorithm_ == Algorithm::adamw ? 0.01 : 0);
}

void Optimizer::step() {
  const NoGrad no_grad;
  for (const Settings& settings : settings_) check(name(), settings);
  for (const Slot& slot : slots_) {
    if (!slot.parameter.grad()) continue;
    require_writable(name(), slot.parameter);
    if (is_block_float(slot.parameter.dtype()))
      fail<TypeError>(name(), "a parameter is {}; train in bfloat16, and convert afterwards",
                      tilewise::name(slot.parameter.dtype()));
    for (const OptionalTensor& kept : slot.kept) {
      if (kept && kept->shape() != slot.parameter.shape()) {
        fail(name(), "a parameter of shape {} has become {}", text(kept->shape()),
             text(slot.parameter.shape()));
      }
    }
  }
  for (Slot& slot : slots_) {
    if (const OptionalTensor grad = slot.parameter.grad()) step(slot, *grad);
  }
}

void Optimizer::step(Slot& slot, const Tensor& grad) const {
  const Settings& settings = settings_[slot.group];
  const Tensor& parameter = slot.parameter;
  const bool is_sgd = algorithm_ == Algorithm::sgd;
  const bool had_first = slot.kept[1].has_value();
  const std::array needed{is_half_float(parameter.dtype()), !is_sgd || settings.momentum != 0,
                          !is_sgd};
  std::array<OptionalTensor, 3> kept;
  for (std::size_t i = 0; i < kept.size(); ++i) {
    // The parameter may have been converted since the last step.
    if (needed[i])
      kept[i] = slot.kept[i] = slot.kept[i] ? slot.kept[i]->to(wide_like(parameter))
                                            : zeros(parameter.shape(), wide_like(parameter));
  }
  fused::Update update{parameter, apart_from(parameter, grad), kept[0], kept[1], kept[2]};
  apply(update, algorithm_, settings, ++slot.steps, had_first);
}

void Optimizer::zero_grad(bool set_to_none) {
  for (const Slot& slot : slots_) optim::zero_grad({slot.parameter}, set_to_none);
}

TensorMap Optimizer::state_dict() const {
  TensorMap state;
  for (std::size_t group = 0; const Settings& it : settings_) {
    state.emplace(settings_key(group++),
                  tensor<double>({it.lr, it.weight_decay.value_or(0), it.betas[0], it.betas[1],
                                  it.eps, it.momentum, it.dampening, it.nesterov ? 1.0 : 0.0},
                                 {8}, Device::cpu()));
  }
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    state.emplace(steps_key(i), full({}, slots_[i].steps, Device::cpu()));
    for (std::size_t k = 0; k < slots_[i].kept.size(); ++k) {
      if (slots_[i].kept[k]) state.emplace(key(i, k), *slots_[i].kept[k]);
    }
  }
  return state;
}

void Optimizer::load_state_dict(const TensorMap& state) {
  constexpr std::string_view op = "load_state_dict";
  TensorMap unused = state;
  const auto take = [&](const std::string& name, const Shape& shape,
                        bool is_needed) -> OptionalTensor {
    const auto entry = unused.extract(name);
    if (!entry && is_needed) fail(op, "the state lacks '{}'", name);
    if (!entry) return std::nullopt;
    if (entry.mapped().shape() != shape)
      fail(op, "'{}' must have shape {}, not {}", name, text(shape), text(entry.mapped().shape()));
    return entry.mapped().detach();
  };
  std::vector<Settings> settings;
  for (std::size_t group = 0; group < settings_.size(); ++group) {
    const std::vector<double> it = take(settings_key(group), {8}, true)->to_vector<double>();
    check(op, settings.emplace_back(
                  Settings{it[0], it[1], {it[2], it[3]}, it[4], it[5], it[6], it[7] != 0}));
  }
  std::vector<Slot> slots = slots_;
  for (std::size_t i = 0; Slot& slot : slots) {
    slot.steps = take(steps_key(i), {}, true)->to(int64).item().as<int64_t>();
    if (slot.steps < 0 || slot.steps >> 62 != 0) fail(op, "'{}' is {}", steps_key(i), slot.steps);
    for (std::size_t k = 0; k < slot.kept.size(); ++k) {
      const bool is_needed = k > 0 && slot.steps > 0 && algorithm_ != Algorithm::sgd;
      const OptionalTensor values = take(key(i, k), slot.parameter.shape(), is_needed);
      slot.kept[k] =
          values ? OptionalTensor(empty(values->shape(), wide_like(slot.parameter)).copy_(*values))
                 : std::nullopt;
    }
    ++i;
  }
  if (!unused.empty()) fail(op, "this {} has no '{}'", name(), unused.begin()->first);
  std::ranges::copy(settings, settings_.begin());
  slots_ = std::move(slots);
}

}  // namespace tilewise::optim
