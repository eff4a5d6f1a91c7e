// Reductions that add or multiply, and the running sum.

#include <tilewise/ops.hpp>

#include "ops/block_floats.hpp"
#include "ops/reductions/reduce.hpp"

#include <cmath>

namespace tilewise {
namespace {

using Kind = Reduction::Kind;

DType sum_type(DType input, std::optional<DType> wanted) {
  return wanted.value_or(is_floating_point(input) || input == uint64 ? input : int64);
}

/// Whether summing `from` as it is gives what casting it to `to` first would.
bool needs_no_cast(DType from, DType to) {
  if (is_floating_point(to))
    return from == to || (is_floating_point(from) && itemsize(from) < itemsize(to));
  return !is_floating_point(from) && (to != bool_ || from == bool_);
}

/// `reduction` of the input as if it were cast to `dtype`.
Tensor reduce_as(const Reducing& reducing, Reduction reduction, DType from, DType dtype) {
  if (!needs_no_cast(from, dtype)) {
    reduction.prologue = program_of("sum", from, dtype, instruction<Opcode::identity>);
  }
  return reducing.result(reduction, dtype);
}

/// `output`, whose rule is `slope(over, g, y, x)` with the reduced dims kept in `g` and `y`.
template <class Slope>
Tensor with_slope(std::string_view op, const Reducing& reducing, const Tensor& input, Tensor output,
                  const Slope& slope) {
  if (Recorder recorder(op, {input}); recorder && is_floating_point(output.dtype())) {
    recorder.finish(output, [slope, over = reducing.reduced(), x = recorder.save(input),
                             y = recorder.save(output)](const Tensor& grad, Inputs& inputs) {
      const DType wide = compute_type(promote_types(x.dtype(), y.dtype()));
      inputs.add(0, slope(over, over.kept(grad).to(wide), over.kept(y).to(wide), x.to(wide)));
    });
  }
  return output;
}

Tensor total(std::string_view op, const Tensor& input, const Reducing& reducing, double divisor,
             DType dtype) {
  return derived(op, input, reduce_as(reducing, {.divisor = divisor}, input.dtype(), dtype), [&] {
    return [divisor, over = reducing.reduced()](const Tensor& grad, Inputs& inputs) {
      inputs.add(0, over.spread(divisor == 1 ? grad : grad / divisor));
    };
  });
}

/// The product of the others, which with a zero among them is no quotient.
Tensor product_slope(const Reduced& over, const Tensor& g, const Tensor& /*y*/, const Tensor& x) {
  const Tensor is_zero = eq(x, 0);
  const Tensor factors = where(is_zero, 1, x);
  return where(eq(over.sum(is_zero), is_zero), g * prod(factors, over.dims, true) / factors, 0);
}

Tensor variance(std::string_view op, const Tensor& input, const Dims& dim,
                std::optional<bool> unbiased, bool keepdim, std::optional<double> correction,
                bool root) {
  if (is_packed(input))
    return via_floats(input, [&](const Tensor& x) {
      return variance(op, x, dim, unbiased, keepdim, correction, root);
    });
  require_float(op, input.dtype());
  if (unbiased && correction) fail(op, "only one of unbiased and correction can be given");
  const Reducing reducing(op, input, dim, keepdim);
  const double freedom =
      static_cast<double>(reducing.count()) - correction.value_or(unbiased.value_or(true) ? 1 : 0);
  Tensor spread = root ? reducing.temporary(float64) : reducing.output(input.dtype());
  reducing.run({.kind = Kind::moments, .divisor = std::max(freedom, 0.0)}, nullptr, &spread);
  if (root) {
    spread = reducing.output(input.dtype())
                 .copy_(compute_into(spread, {spread}, instruction<Opcode::sqrt>));
  }
  return with_slope(
      op, reducing, input, spread,
      [=](const Reduced& over, const Tensor& g, const Tensor& y, const Tensor& x) {
        const Tensor factor = (root ? where(eq(y, 0), 0, g / y) : g * 2) / std::max(freedom, 0.0);
        const Tensor centre = mean(x, over.dims, true, compute_type(x.dtype()));
        return compute_into(new_ordered_like(op, x, x.dtype()), {x, centre, factor},
                            [](In value, In middle, In share) { return (value - middle) * share; });
      });
}

double order_of(const NormOrder& p) {
  const auto* const named = std::get_if<std::string_view>(&p);
  if (named != nullptr && *named != "fro")
    fail("norm", "p must be a number or 'fro', not '{}'", *named);
  return named != nullptr ? 2 : std::get<double>(p);
}

Tensor norm_of(const Reducing& reducing, double order, DType result) {
  Reduction reduction;
  reduction.prologue = program_of("norm", result, compute_type(result), [&](const Expr& x) {
    if (order == 0) return differs(x, 0);
    if (order == 2) return x * x;
    const Expr size = x.apply(Opcode::abs);
    return order == 1 || std::isinf(order) ? size : size.apply(Opcode::pow, order);
  });
  if (std::isinf(order)) {
    reduction.kind = order > 0 ? Kind::max : Kind::min;
    return reducing.nonempty().result(reduction, result);
  }
  if (order == 0 || order == 1) return reducing.result(reduction, result);
  const Tensor total = reducing.temporary(compute_type(result));
  reducing.run(reduction, &total);
  return compute_into(reducing.output(result), {total}, [&](const Expr& x) {
    return order == 2 ? x.apply(Opcode::sqrt) : x.apply(Opcode::pow, 1 / order);
  });
}

const Op cumsum_op(
    "cumsum", +[](const Tensor& input, int64_t dim, DType dtype) {
      Tensor output =
          new_tensor("cumsum", input.shape().sizes(), dtype, input.layout(), input.device());
      const bool direct = input.ndim() > 0 && needs_no_cast(input.dtype(), dtype);
      if (!direct) transfer(output, input);
      if (input.ndim() > 0)
        primitives::scan(output, direct ? input : output, static_cast<int>(dim));
      return output;
    });

}  // namespace

Tensor sum(const Tensor& input, const Dims& dim, bool keepdim, std::optional<DType> dtype) {
  if (is_packed(input))
    return via_floats(input, [&](const Tensor& x) { return sum(x, dim, keepdim, dtype); }, dtype);
  return total("sum", input, {"sum", input, dim, keepdim}, 1, sum_type(input.dtype(), dtype));
}

Tensor prod(const Tensor& input, const Dims& dim, bool keepdim, std::optional<DType> dtype) {
  if (is_packed(input))
    return via_floats(input, [&](const Tensor& x) { return prod(x, dim, keepdim, dtype); }, dtype);
  const Reducing reducing("prod", input, dim, keepdim);
  return with_slope(
      "prod", reducing, input,
      reduce_as(reducing, {.kind = Kind::product}, input.dtype(), sum_type(input.dtype(), dtype)),
      product_slope);
}

Tensor mean(const Tensor& input, const Dims& dim, bool keepdim, std::optional<DType> dtype) {
  if (is_packed(input))
    return via_floats(input, [&](const Tensor& x) { return mean(x, dim, keepdim, dtype); }, dtype);
  require_float("mean", dtype.value_or(input.dtype()));
  const Reducing reducing("mean", input, dim, keepdim);
  return total("mean", input, reducing, static_cast<double>(reducing.count()),
               dtype.value_or(input.dtype()));
}

Tensor var(const Tensor& input, const Dims& dim, std::optional<bool> unbiased, bool keepdim,
           std::optional<double> correction) {
  return variance("var", input, dim, unbiased, keepdim, correction, false);
}

Tensor stddev(const Tensor& input, const Dims& dim, std::optional<bool> unbiased, bool keepdim,
              std::optional<double> correction) {
  return variance("std", input, dim, unbiased, keepdim, correction, true);
}

Tensor count_nonzero(const Tensor& input, const Dims& dim) {
  if (is_packed(input))
    return via_floats(input, [&](const Tensor& x) { return count_nonzero(x, dim); });
  const Program truth =
      program_of("count_nonzero", input.dtype(), bool_, instruction<Opcode::identity>);
  return Reducing("count_nonzero", input, dim, false)
      .result({.prologue = input.dtype() == bool_ ? Program{} : truth}, int64);
}

Tensor logsumexp(const Tensor& input, const Dims& dim, bool keepdim) {
  if (is_packed(input))
    return via_floats(input, [&](const Tensor& x) { return logsumexp(x, dim, keepdim); });
  const Reducing reducing("logsumexp", input, dim, keepdim);
  const DType dtype = is_floating_point(input.dtype()) ? input.dtype() : float32;
  Reduction reduction{.kind = Kind::exp_sum};
  if (dtype != input.dtype())
    reduction.prologue = program_of("logsumexp", dtype, dtype, instruction<Opcode::identity>);
  const Tensor largest = reducing.temporary(compute_type(dtype));
  const Tensor total = reducing.temporary(compute_type(dtype));
  reducing.run(reduction, &largest, &total);
  const Tensor output =
      compute_into(reducing.output(dtype), {largest, total}, [](const Expr& top, const Expr& rest) {
        return choose(top.apply(Opcode::abs) < INFINITY, top + rest.apply(Opcode::log), top);
      });
  // The rounded result would cost the gradient its digits.
  return with_slope("logsumexp", reducing, input, output,
                    [=](const Reduced& over, const Tensor& g, const Tensor&, const Tensor& x) {
                      return exp(x - over.kept(largest)) * (g / over.kept(total));
                    });
}

Tensor norm(const Tensor& input, const NormOrder& p, const Dims& dim, bool keepdim,
            std::optional<DType> dtype) {
  if (is_packed(input))
    return via_floats(
        input, [&](const Tensor& x) { return norm(x, p, dim, keepdim, dtype); }, dtype);
  const double order = order_of(p);
  const DType result = dtype.value_or(input.dtype());
  require_float("norm", input.dtype());
  require_float("norm", result);
  const Reducing reducing("norm", input, dim, keepdim);
  return with_slope("norm", reducing, input, norm_of(reducing, order, result),
                    [=](const Reduced& over, const Tensor& g, const Tensor& y, const Tensor& x) {
                      if (order == 0) return zeros_like(x);
                      if (order == 1) return sign(x) * g;
                      if (order == 2) return x * where(eq(y, 0), 0, g / y);
                      if (std::isinf(order))
                        return sign(x) * shared_by(logical_or(eq(abs(x), y), isnan(x)), over, g);
                      return where(logical_or(eq(x, 0), eq(y, 0)), 0,
                                   sign(x) * pow(abs(x) / y, order - 1) * g);
                    });
}

Tensor cumsum(const Tensor& input, int64_t dim, std::optional<DType> dtype) {
  if (is_packed(input))
    return via_floats(input, [&](const Tensor& x) { return cumsum(x, dim, dtype); }, dtype);
  if (dtype == bool_) fail<TypeError>("cumsum", "the dtype cannot be bool");
  const int axis = resolve_dim("cumsum", input.shape(), dim);
  return derived("cumsum", input, cumsum_op(input, axis, sum_type(input.dtype(), dtype)), [&] {
    return [axis](const Tensor& grad, Inputs& inputs) {
      const auto reversed = [&](const Tensor& tensor) {
        View view = tensor.view();
        if (tensor.ndim() > 0) view.slice(axis, tensor.shape()[axis] - 1, tensor.shape()[axis], -1);
        return tensor.with_view(view);
      };
      inputs.add(0, reversed(cumsum_op(reversed(grad), axis, grad.dtype())));
    };
  });
}

}  // namespace tilewise
