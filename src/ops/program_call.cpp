#include "ops/program_call.hpp"

#include "fusion/fusion.hpp"

#include <memory_resource>

namespace tilewise {

Tensor new_result(std::string_view op, const TensorRefs& inputs, const Ints& sizes, DType dtype) {
  if (inputs.empty()) return new_tensor(op, sizes, dtype, Layout::row_major(), default_device());
  // A tensor on the host can only be a lone value among those of an accelerator.
  const Tensor& largest = **std::ranges::max_element(inputs, {}, [](const Tensor* input) {
    return std::pair(!input->device().is_host(), input->numel());
  });
  const Layout layout = inputs[0]->layout();
  return largest.layout() == layout && largest.shape().sizes() == sizes
             ? new_ordered_like(op, largest, dtype)
             : new_tensor(op, sizes, dtype, layout, largest.device());
}

void run_program(const Tensor& output, bool is_new, const Program& program,
                 const TensorRefs& inputs) {
  if (fusion::is_enabled()) {
    fusion::map(output, is_new, program, inputs);
    return;
  }
  alignas(Operand) std::array<std::byte, Program::most_inputs * sizeof(Operand)> memory;
  std::pmr::monotonic_buffer_resource stack(memory.data(), memory.size());
  std::pmr::vector<Operand> operands(&stack);
  operands.reserve(inputs.size());
  for (const Tensor* input : inputs) {
    View& view = operands.emplace_back(*input).view;
    if (input->shape() != output.shape()) view = repeated_view(view, output.shape().sizes());
  }
  Operand result(output);
  result.may_write_padding = is_new;
  primitives::map(result, program, operands);
}

void ElementwiseRule::add(std::size_t input, const ProgramBuilder& builder, const Expr& slope,
                          DType dtype) {
  if (slope.is_number()) return;
  Ints reads;
  const Program program = builder.extract(slope, dtype, reads);
  if (program.code.size() == 1 && program.code[0].opcode == Opcode::identity) {
    unchanged_.push_back(input);
    return;
  }
  for (const int64_t index : reads) read_ |= 1U << index;
  slopes_.push_back({input, program, reads});
}

void ElementwiseRule::operator()(const Tensor& grad, Inputs& inputs) const {
  for (const std::size_t input : unchanged_) inputs.add(input, grad);
  for (const Slope& slope : slopes_) {
    if (!inputs.wanted(slope.input)) continue;
    TensorRefs tensors;
    for (const int64_t index : slope.reads) {
      tensors.push_back(index < std::ssize(saved_) ? &*saved_[index] : &grad);
    }
    // The gradient is in cache, and nothing needs it after the last slope. It must lie as a new
    // result would, since the order of later sums follows from that.
    const auto is_dense = [&](const Tensor* it) {
      return it->layout() == grad.layout() && (it->numel() < grad.numel() || lies_as_new(*it));
    };
    const DType dtype = slope.program.code.back().result;
    const bool reuses = &slope == &slopes_.back() && dtype == grad.dtype() &&
                        !fusion::is_enabled() && autodiff::Links::is_exclusive(grad) &&
                        std::ranges::all_of(tensors, is_dense);
    const Tensor output =
        reuses ? grad : new_result("backward", tensors, grad.shape().sizes(), dtype);
    run_program(output, !reuses, slope.program, tensors);
    inputs.add(slope.input, output);
  }
}

}  // namespace tilewise
