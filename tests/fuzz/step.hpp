#pragma once

#include <tilewise/tilewise.hpp>

#include <functional>

namespace tilewise::fuzz {

/// Why two backends' floats may differ.
enum class Error : std::uint8_t { none, last_bits, order_of_sums };

/// One call of a program. Tensors are known by the number of the step that gave them.
struct Step {
  std::string name;
  Error error;
  std::vector<int> inputs;
  std::function<Tensor(const Tensors& inputs)> call;
  /// Whether it writes to its first input.
  bool writes = false;
};

/// Only the results of so many steps are kept, so that tensors also die in mid-program.
inline constexpr int live_results = 12;

/// Runs a step. The result is empty if the call was refused.
using Run = std::function<OptionalTensor(const Step& step)>;

/// Turns bytes into steps, each of which suits the results of those before it. A linear program
/// has only float64, and only ops that are affine in it.
void draw_program(std::span<const std::uint8_t> bytes, bool is_linear, const Run& run);

}  // namespace tilewise::fuzz
