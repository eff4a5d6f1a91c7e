#include <tilewise/ops/matmul.hpp>
#include <tilewise/ops/views.hpp>

#include "ops/elementwise.hpp"

namespace tilewise {
namespace {

using primitives::Epilogue;

Tensor multiply(std::string_view op, const Tensor& input, const Tensor& other,
                const Epilogue& epilogue = {}) {
  if (input.dtype() != other.dtype() || input.dtype() == bool_) {
    fail<TypeError>(op, "the operands must have one dtype, other than bool, not {} and {}",
                    name(input.dtype()), name(other.dtype()));
  }
  if (input.ndim() == 0 || other.ndim() == 0 ||
      input.shape()[-1] != other.shape()[other.ndim() > 1 ? -2 : 0]) {
    fail(op,
         "shapes {} and {} cannot be multiplied: the first's last dim must be the second's rows",
         text(input.shape()), text(other.shape()));
  }
  Operand a(input);
  Operand b(other);
  if (input.ndim() == 1) a.view.axes.insert_at(0, Axis{});
  if (other.ndim() == 1) b.view.axes.push_back(Axis{});
  const auto leading = [](const Operand& operand) {
    Ints sizes = operand.view.extents();
    sizes.resize(sizes.size() - 2);
    return sizes;
  };
  const Ints batch = broadcast_sizes(op, leading(a), leading(b), "batch shapes");
  for (Operand* operand : {&a, &b}) {
    Ints sizes = batch;
    for (const int back : {2, 1})
      sizes.push_back(operand->view.axes[operand->view.rank() - back].extent);
    operand->view = repeated_view(operand->view, sizes);
  }

  Ints sizes = batch;
  if (input.ndim() > 1) sizes.push_back(input.shape()[-2]);
  if (other.ndim() > 1) sizes.push_back(other.shape()[-1]);
  Tensor output = new_like(op, input, sizes);
  Operand dst(output);
  if (input.ndim() == 1) dst.view.axes.insert_at(batch.size(), Axis{});
  if (other.ndim() == 1) dst.view.axes.push_back(Axis{});
  primitives::matmul(dst, a, b, epilogue);
  return output;
}

void require_rank(std::string_view op, int rank, const Tensor& a, const Tensor& b) {
  if (a.ndim() != rank || b.ndim() != rank || (rank == 3 && a.shape()[0] != b.shape()[0])) {
    fail(op, "both operands must have rank {}{}, not shapes {} and {}", rank,
         rank == 3 ? " and one batch size" : "", text(a.shape()), text(b.shape()));
  }
}

Opcode activation_named(std::string_view name) {
  using enum Opcode;
  constexpr std::pair<std::string_view, Opcode> known[]{{"relu", relu},           {"gelu", gelu},
                                                        {"gelu_tanh", gelu_tanh}, {"silu", silu},
                                                        {"sigmoid", sigmoid},     {"tanh", tanh}};
  for (const auto& [known_name, opcode] : known) {
    if (name == known_name) return opcode;
  }
  fail("linear",
       "activation must be 'relu', 'gelu', 'gelu_tanh', 'silu', 'sigmoid' or 'tanh', not '{}'",
       name);
}

}  // namespace

Tensor matmul(const Tensor& input, const Tensor& other) { return multiply("matmul", input, other); }

Tensor mm(const Tensor& input, const Tensor& mat2) {
  require_rank("mm", 2, input, mat2);
  return multiply("mm", input, mat2);
}

Tensor bmm(const Tensor& input, const Tensor& mat2) {
  require_rank("bmm", 3, input, mat2);
  return multiply("bmm", input, mat2);
}

Tensor dot(const Tensor& input, const Tensor& tensor) {
  require_rank("dot", 1, input, tensor);
  return multiply("dot", input, tensor);
}

Tensor linear(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
              std::optional<std::string_view> activation) {
  if (input.ndim() == 0 || weight.ndim() == 0 || weight.ndim() > 2 ||
      input.shape()[-1] != weight.shape()[-1]) {
    fail("linear", "the shapes must be (*, in) and (out, in) or (in), not {} and {}",
         text(input.shape()), text(weight.shape()));
  }
  Epilogue epilogue;
  if (activation) {
    require_float("linear", input.dtype());
    epilogue.activation =
        program_of("linear", input.dtype(), compute_type(input.dtype()),
                   [&](const Expr& x) { return x.apply(activation_named(*activation)); });
  }
  std::optional<Operand> offsets;
  if (bias) {
    const int64_t columns = weight.ndim() == 2 ? weight.shape()[0] : 1;
    if (bias->dtype() != input.dtype()) {
      fail<TypeError>("linear", "the bias must be {} like the input, not {}", name(input.dtype()),
                      name(bias->dtype()));
    }
    const Tensor vector = squeeze(*bias);
    if (!broadcasts_to(vector.shape().sizes(), {columns}) ||
        (vector.ndim() == 1 && bias->shape()[-1] == 1)) {
      fail("linear", "the bias must have shape [{}] or [], not {}", columns, text(bias->shape()));
    }
    epilogue.bias = &offsets.emplace(*bias, repeated_view(vector.view(), {columns}));
  }
  return multiply("linear", input, t(weight), epilogue);
}

}  // namespace tilewise
