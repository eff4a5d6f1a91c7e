#include <tilewise/ops.hpp>

#include "fusion/fusion.hpp"
#include "ops/block_floats.hpp"
#include "ops/elementwise.hpp"

namespace tilewise {
namespace {

/// What `linear` adds to a product.
struct Extras {
  OptionalTensor bias;
  Program activation;
};

Ints leading_sizes(const Tensor& tensor) {
  return {tensor.shape().begin(), tensor.shape().end() - std::min(tensor.ndim(), 2)};
}

/// A vector becomes one row or, with `as_column`, one column.
Operand matrices_of(const Tensor& tensor, Ints batch, bool as_column) {
  Operand operand(tensor);
  auto& axes = operand.view.axes;
  if (tensor.ndim() == 1) axes.insert_at(as_column ? 1 : 0, Axis{});
  for (const int back : {2, 1}) batch.push_back(axes[axes.size() - back].extent);
  operand.view = repeated_view(operand.view, batch);
  return operand;
}

Tensor product(std::string_view op, const Tensor& input, const Tensor& other, Layout layout,
               const Extras& extras = {}) {
  const Ints batch =
      broadcast_sizes(op, leading_sizes(input), leading_sizes(other), "batch shapes");
  Ints sizes = batch;
  if (input.ndim() > 1) sizes.push_back(input.shape()[-2]);
  if (other.ndim() > 1) sizes.push_back(other.shape()[-1]);
  Tensor output = new_tensor(op, sizes, input.dtype(), layout,
                             common_device(op, {input, other, or_none(extras.bias)}));
  const auto multiply = [=](const Tensor& result, const primitives::Continuation& then) {
    const auto with_both_dims = [&](Operand operand) {
      if (input.ndim() == 1) operand.view.axes.insert_at(batch.size(), Axis{});
      if (other.ndim() == 1) operand.view.axes.push_back(Axis{});
      return operand;
    };
    const Operand dst = with_both_dims(result);
    std::vector<Operand> terms;
    for (const Operand& term : then.inputs) terms.push_back(with_both_dims(term));
    std::optional<Operand> bias;
    if (extras.bias)
      bias.emplace(*extras.bias, repeated_view(extras.bias->view(), {dst.view.axes.back().extent}));
    primitives::matmul(dst, matrices_of(input, batch, false), matrices_of(other, batch, true),
                       {bias ? &*bias : nullptr, extras.activation, {then.program, terms}});
  };
  fusion::produce(output, {input, other, or_none(extras.bias)}, fusion::Cost::high, multiply);
  return output;
}

Tensor rows_of(const Tensor& batch) { return flatten(batch, 0, -2); }
Tensor turned(const Tensor& matrices) { return transpose(matrices, -2, -1); }

/// The sum of the products of a batch, as one product. Rows that are ragged tiles must be copied.
const Op summed_matmul_op(
    "summed_matmul", +[](const Tensor& output, const Tensor& a, const Tensor& b) {
      primitives::matmul(output, turned(rows_of(turned(a))), rows_of(b), {});
    });

Tensor summed_product(const Tensor& a, const Tensor& b, Layout layout) {
  Tensor output =
      new_tensor("backward", {a.shape()[-2], b.shape()[-1]}, a.dtype(), layout, a.device());
  summed_matmul_op(output, a, b);
  return output;
}

/// What the gradient of an operand has to be like.
struct Form {
  explicit Form(const Tensor& operand)
      : sizes(operand.shape().sizes()),
        layout(operand.layout()),
        is_transposed(operand.ndim() > 1 &&
                      lowest_stride(operand.view().axes[operand.ndim() - 2]) == 1 &&
                      !layout.is_transposed()) {}

  /// `a` times `b`, in the operand's order in memory, so that no copy follows. With `sums`, the
  /// products of a batch are added up.
  Tensor of_product(const Tensor& a, const Tensor& b, bool sums = false) const {
    const auto times = [&](const Tensor& x, const Tensor& y) {
      return sums ? summed_product(x, y, layout) : product("backward", x, y, layout);
    };
    // The result has the dtype on the left, and a weight of block floats has another.
    return is_transposed && a.dtype() == b.dtype() ? turned(times(turned(b), turned(a)))
                                                   : times(a, b);
  }

  Ints sizes;
  Layout layout;
  bool is_transposed;
};

/// Each operand is saved only for the other's gradient.
autodiff::Rule product_rule(Recorder& recorder, const Tensor& input, const Tensor& other) {
  return [left = Form(input), right = Form(other),
          a = recorder.save(recorder.wants(1) ? OptionalTensor(input) : std::nullopt),
          b = recorder.save(recorder.wants(0) ? OptionalTensor(other) : std::nullopt)](
             const Tensor& grad, Inputs& inputs) {
    const bool is_row = left.sizes.size() == 1;
    const bool is_column = right.sizes.size() == 1;
    Tensor g = is_column ? unsqueeze(grad, -1) : grad;
    if (is_row) g = unsqueeze(g, -2);
    // A matrix that a whole batch shares gets one sum, not a gradient for each of the batch.
    if (inputs.wanted(0)) {
      const Tensor y = is_column ? unsqueeze(*b, 0) : turned(*b);
      inputs.add(0, left.of_product(g, y, left.sizes.size() <= 2 && g.ndim() > 2 && !is_packed(y)));
    }
    if (inputs.wanted(1)) {
      const Tensor x = is_row ? unsqueeze(*a, 0) : *a;
      const Tensor terms = right.of_product(turned(x), g, right.sizes.size() <= 2 && g.ndim() > 2);
      inputs.add(1, is_column ? squeeze(terms, -1) : terms);
    }
    inputs.add(2, grad);
  };
}

/// Empty unless the operands have one dtype, or are floats of which one is a block float.
std::optional<DType> product_type(const Tensor& input, const Tensor& other) {
  if (input.dtype() == other.dtype() ||
      (is_packed(other) && !is_packed(input) && is_floating_point(input.dtype())))
    return input.dtype();
  if (is_packed(input) && is_floating_point(other.dtype()))
    return promote_types(input.dtype(), other.dtype());
  return std::nullopt;
}

Tensor multiply(std::string_view op, const Tensor& input, const Tensor& other,
                const Extras& extras = {}) {
  const std::optional<DType> dtype = product_type(input, other);
  if (is_packed(input) && dtype) {
    const DType plain = is_block_float(*dtype) ? float32 : *dtype;
    return repacked(
        multiply(op, input.to(plain), is_packed(other) ? other : other.to(plain), extras), *dtype);
  }
  // Kernels read block floats on the right as they are, for a narrow float on the left.
  if (is_packed(other) && input.dtype() == float64)
    return multiply(op, input, other.to(float64), extras);
  if (!dtype || dtype == bool_) {
    fail<TypeError>(op, "the operands must have one dtype, other than bool, not {} and {}",
                    name(input.dtype()), name(other.dtype()));
  }
  if (input.ndim() == 0 || other.ndim() == 0 ||
      input.shape()[-1] != other.shape()[other.ndim() > 1 ? -2 : 0]) {
    fail(op,
         "shapes {} and {} cannot be multiplied: the first's last dim must be the second's rows",
         text(input.shape()), text(other.shape()));
  }
  Recorder recorder(op, {input, other, or_none(extras.bias)});
  Tensor output = product(op, input, other, input.layout(), extras);
  if (recorder) recorder.finish(output, product_rule(recorder, input, other));
  return output;
}

void require_rank(std::string_view op, int rank, const Tensor& a, const Tensor& b) {
  if (a.ndim() != rank || b.ndim() != rank || (rank == 3 && a.shape()[0] != b.shape()[0])) {
    fail(op, "both operands must have rank {}{}, not shapes {} and {}", rank,
         rank == 3 ? " and one batch size" : "", text(a.shape()), text(b.shape()));
  }
}

struct Activation {
  std::string_view name;
  Opcode opcode;
  Tensor (*op)(const Tensor&, const Out&);
};

const Activation& activation_named(std::string_view name) {
  static constexpr Activation known[]{
      {"relu", Opcode::relu, relu},
      {"gelu", Opcode::gelu, [](const Tensor& x, const Out&) { return gelu(x); }},
      {"gelu_tanh", Opcode::gelu_tanh, [](const Tensor& x, const Out&) { return gelu(x, "tanh"); }},
      {"silu", Opcode::silu, silu},
      {"sigmoid", Opcode::sigmoid, sigmoid},
      {"tanh", Opcode::tanh, tanh}};
  const Activation* const found = std::ranges::find(known, name, &Activation::name);
  if (found != std::end(known)) return *found;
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
  Extras extras;
  if (bias) {
    const int64_t columns = weight.ndim() == 2 ? weight.shape()[0] : 1;
    const bool mixes = (is_packed(input) || is_packed(weight) || is_packed(*bias)) &&
                       is_floating_point(bias->dtype());
    if (bias->dtype() != input.dtype() && !mixes) {
      fail<TypeError>("linear", "the bias must be {} like the input, not {}", name(input.dtype()),
                      name(bias->dtype()));
    }
    extras.bias = bias->shape() == Shape{columns} && weight.ndim() == 2 ? *bias : squeeze(*bias);
    if (!broadcasts_to(extras.bias->shape().sizes(), {columns}) ||
        (extras.bias->numel() != 1 && bias->shape()[-1] == 1)) {
      fail("linear", "the bias must have shape [{}] or [], not {}", columns, text(bias->shape()));
    }
  }
  if (!activation) return multiply("linear", input, t(weight), extras);
  require_float("linear", input.dtype());
  const Activation& chosen = activation_named(*activation);
  const std::optional<DType> dtype = product_type(input, weight);
  if (!dtype || !is_recorded({input, weight, or_none(bias)})) {
    extras.activation = program_of("linear", input.dtype(), compute_type(input.dtype()),
                                   [&](In x) { return x.apply(chosen.opcode); });
    return multiply("linear", input, t(weight), extras);
  }
  // The gradient needs what goes into the activation. That is kept wide, to round only once.
  const DType wide = dtype == float64 ? float64 : float32;
  if (extras.bias) extras.bias = extras.bias->to(wide);
  const Tensor sums =
      multiply("linear", input.to(wide), t(is_packed(weight) ? weight : weight.to(wide)), extras);
  return repacked(chosen.op(sums, std::nullopt), *dtype);
}

}  // namespace tilewise
