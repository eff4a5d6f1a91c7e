#pragma once

// Optimizers, with PyTorch's arithmetic and defaults. A step is one pass over each parameter. One
// of 16 bits has a float32 master copy, so that small steps add up.

#include <tilewise/files.hpp>
#include <tilewise/value.hpp>

namespace tilewise::optim {

struct Settings {
  double lr = 1e-3;
  /// By default 0.01 for AdamW, else 0.
  std::optional<double> weight_decay = std::nullopt;
  // For Adam and AdamW.
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  // For SGD.
  double momentum = 0;
  double dampening = 0;
  bool nesterov = false;
};

class Optimizer {
 public:
  enum class Algorithm : std::uint8_t { sgd, adam, adamw };

  explicit Optimizer(Algorithm algorithm) : algorithm_(algorithm) {}
  Optimizer(Algorithm algorithm, const Tensors& params, const Settings& settings)
      : algorithm_(algorithm) {
    add_group(params, settings);
  }

  /// Float leaves, none of which the optimizer has already.
  void add_group(const Tensors& params, const Settings& settings);
  /// For each group. They may be changed between steps.
  std::span<Settings> settings() { return settings_; }

  /// Updates each parameter that has a gradient.
  void step();
  void zero_grad(bool set_to_none = true);

  /// All that the next step depends on, the settings too. The tensors are not copies.
  TensorMap state_dict() const;
  /// Nothing is changed if the state does not fit the parameters.
  void load_state_dict(const TensorMap& state);

 private:
  struct Slot {
    Tensor parameter;
    std::size_t group;
    int64_t steps = 0;
    /// The master copy, and the running sums of the gradient and of its square.
    std::array<OptionalTensor, 3> kept;
  };

  std::string_view name() const;
  std::string key(std::size_t slot, std::size_t kept) const;
  void step(Slot& slot, const Tensor& grad) const;

  Algorithm algorithm_;
  std::vector<Settings> settings_;
  std::vector<Slot> slots_;
};

template <Optimizer::Algorithm algorithm>
struct OptimizerOf : Optimizer {
  explicit OptimizerOf(const Tensors& params, const Settings& settings = {})
      : Optimizer(algorithm, params, settings) {}
};
using SGD = OptimizerOf<Optimizer::Algorithm::sgd>;
using Adam = OptimizerOf<Optimizer::Algorithm::adam>;
using AdamW = OptimizerOf<Optimizer::Algorithm::adamw>;

/// Drops the gradients, which frees their memory, or else fills them with zeros.
void zero_grad(const Tensors& parameters, bool set_to_none = true);

/// Scales the gradients so that their norm, as one vector, is at most `max_norm`. Returns the norm
/// that they had.
Tensor clip_grad_norm_(const Tensors& parameters, double max_norm, double norm_type = 2,
                       bool error_if_nonfinite = false);

}  // namespace tilewise::optim
