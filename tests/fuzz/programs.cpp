// Random programs. Each step must agree with the reference backend, and the whole with its fused
// run. If the program is linear, its gradients must also account exactly for its results.

#include "against_reference.hpp"
#include "compare.hpp"
#include "targets.hpp"

#include <fmt/format.h>

#include <cmath>
#include <random>
#include <sstream>

namespace tilewise::fuzz {
namespace {

/// The tensors of one run of a program.
struct State {
  Tensors inputs_of(const Step& step) const {
    Tensors inputs;
    for (const int number : step.inputs) inputs.push_back(*results[number]);
    return inputs;
  }

  void add(const Step& step, const OptionalTensor& result) {
    if (result && step.inputs.empty() && result->requires_grad()) leaves.push_back(*result);
    results.push_back(result);
    if (results.size() > live_results) results[results.size() - live_results - 1].reset();
  }

  Tensors outputs() const {
    Tensors found;
    for (const OptionalTensor& result : results) {
      if (result && result->requires_grad()) found.push_back(*result);
    }
    return found;
  }

  /// Of the weighted sum of the outputs. Empty if the program wrote to what it had saved.
  OptionalTensors gradients() const {
    const Tensors roots = outputs();
    OptionalTensors weights;
    for (const Tensor& root : roots) weights.emplace_back(weights_for(root));
    try {
      return grad(roots, leaves, weights, false, true);
    } catch (const GradientError&) {
      return {};
    }
  }

  OptionalTensors results;
  Tensors leaves;
};

/// The steps in order, with none in place of one that was refused.
using Steps = std::vector<std::optional<Step>>;

State replay(const Steps& steps, bool with_zero_leaves = false) {
  State state;
  for (const auto& step : steps) {
    const OptionalTensor result = step ? step->call(state.inputs_of(*step)) : OptionalTensor();
    state.add(step.value_or(Step{}), result);
    if (with_zero_leaves && step && step->inputs.empty() && result->requires_grad())
      zero_(result->detach());
  }
  return state;
}

void require_same(std::string_view what, const OptionalTensors& found,
                  const OptionalTensors& expected) {
  if (!std::ranges::equal(found, expected, {}, &OptionalTensor::has_value,
                          &OptionalTensor::has_value))
    throw Finding(fmt::format("a {} is missing", what));
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (found[i]) require_close(fmt::format("{} {}", what, i), *found[i], *expected[i]);
  }
}

void check_fusion(const Steps& steps, const State& eager, const OptionalTensors& gradients) {
  std::optional<FusionScope> scope(std::in_place);
  const State fused = replay(steps);
  const OptionalTensors fused_gradients = fused.gradients();
  scope.reset();
  require_same("fused result", fused.results, eager.results);
  require_same("fused gradient", fused_gradients, gradients);
}

/// For an affine f, f(x) - f(0) is the product of x and the gradient. This needs no second engine.
void check_linear(const Steps& steps, const State& state, const OptionalTensors& gradients) {
  double difference = 0;
  double scale = 0;
  const auto add_product = [&](double sign, const Tensor& a, const Tensor& b) {
    const Tensor terms = a.detach() * b;
    difference += sign * sum(terms).item().as<double>();
    scale += sum(abs(terms)).item().as<double>();
  };
  for (const Tensor& output : state.outputs()) add_product(1, output, weights_for(output));
  for (const Tensor& output : replay(steps, true).outputs())
    add_product(-1, output, weights_for(output));
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i]) add_product(-1, state.leaves[i], *gradients[i]);
  }
  if (!(std::abs(difference) <= 1e-12 * (1 + scale)))
    throw Finding(fmt::format("the gradients miss the results by {}", difference));
}

void describe(std::ostream& log, std::size_t number, const Step& step, const Tensors& inputs) {
  log << number << " = " << step.name << (step.writes ? " in place" : "");
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    log << ", " << step.inputs[i] << ": " << inputs[i].shape() << ' ' << inputs[i].dtype() << ' '
        << inputs[i].layout() << (inputs[i].is_contiguous() ? "" : " view")
        << (inputs[i].requires_grad() ? " tracked" : "");
  }
  log << '\n';
}

bool run_program(std::span<const std::uint8_t> input) {
  if (input.size() < 2) return false;
  const bool is_linear = input[0] % 4 == 0;
  static const std::vector<std::string> sets = instruction_sets();
  set_instruction_set(sets[input[0] / 4 % sets.size()]);
  State state;
  Steps steps;
  std::ostringstream log;
  try {
    draw_program(input.subspan(1), is_linear, [&](const Step& step) {
      const Tensors inputs = state.inputs_of(step);
      describe(log, steps.size(), step, inputs);
      const OptionalTensor result = run_against_reference(step, inputs);
      state.add(step, result);
      steps.push_back(result ? std::optional(step) : std::nullopt);
      return result;
    });
    const OptionalTensors gradients = state.gradients();
    check_fusion(steps, state, gradients);
    if (is_linear && !gradients.empty()) check_linear(steps, state, gradients);
  } catch (const std::exception& error) {
    throw Finding(fmt::format("\n{}{}", log.str(), error.what()));
  }
  return true;
}

std::vector<Bytes> program_seeds() {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests repeat exactly.
  std::vector<Bytes> seeds(200, Bytes(200));
  for (Bytes& seed : seeds) std::ranges::generate(seed, std::ref(random));
  return seeds;
}

}  // namespace

const Target programs{run_program, program_seeds};

}  // namespace tilewise::fuzz
