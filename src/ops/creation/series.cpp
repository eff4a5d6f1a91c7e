// Tensors of evenly spaced or random numbers.

#include "ops/creation/series.hpp"
#include "ops/block_floats.hpp"

#include <tilewise/borrow.hpp>
#include <tilewise/ops/creation.hpp>

#include "ops/creation/defaults.hpp"
#include "ops/slabs.hpp"

#include <cmath>

namespace tilewise {
namespace {

using primitives::Series;

int significant_bits(DType dtype) {
  if (dtype == bfloat16 || is_block_float(dtype)) return 8;
  if (dtype == float16) return 11;
  return dtype == float32 ? 24 : 53;
}

Tensor random(std::string_view op, Series::Kind kind, const Shape& shape, const Options& options) {
  const DType dtype = options.dtype.value_or(float32);
  require_float(op, dtype);
  Tensor output = empty(shape, options);
  // Uniform numbers get no more bits than the dtype has, so that none is rounded up to 1.
  Series series = next_series(kind);
  series.precision = significant_bits(dtype);
  return generate(std::move(output), dtype == float64 ? float64 : float32, series);
}

__extension__ using Int128 = __int128;

/// How many steps from `start` stay short of `end`, or a negative number if they lead away.
template <class Number>
Number count_steps(Number start, Number end, Number step) {
  if (step > 0 ? end < start : end > start) return -1;
  if constexpr (std::is_floating_point_v<Number>) {
    return std::ceil((end - start) / step);
  } else {
    return (end - start + step - (step > 0 ? 1 : -1)) / step;
  }
}

}  // namespace

Tensor generate(Tensor output, DType computed, const Series& series) {
  if (is_packed(output))
    return output.copy_(generate(empty(output.shape(), output.device()), computed, series));
  write_in_slabs(output, computed, 1, [&](const Operand& buffer, int64_t first) {
    primitives::generate(buffer, series, first);
  });
  return output;
}

Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step, const Options& options) {
  const bool whole =
      !start.is_floating_point() && !end.is_floating_point() && !step.is_floating_point();
  const DType dtype = options.dtype.value_or(whole ? int64 : float32);
  if (dtype == bool_) fail<TypeError>("arange", "the dtype cannot be bool");
  const auto reject = [&](std::string_view cause) {
    fail("arange", "{}: start {}, end {}, step {}", cause, text(start), text(end), text(step));
  };
  if (!step.as<bool>()) reject("the step is 0");
  for (const Scalar& number : {start, end, step}) {
    if (!std::isfinite(number.as<double>())) reject("a number is not finite");
  }
  const double steps = whole ? static_cast<double>(count_steps(start.as<Int128>(), end.as<Int128>(),
                                                               step.as<Int128>()))
                             : count_steps(start.as<double>(), end.as<double>(), step.as<double>());
  if (steps < 0) reject("the step leads away from the end");
  if (steps > 0x1p53) reject("there are too many numbers");
  const auto count = static_cast<int64_t>(steps);

  Series series{.start = start, .step = step};
  DType computed = dtype == float32 ? float32 : float64;
  if (is_integer(dtype) && count > 0) {
    const Int128 exact = whole ? start.as<Int128>() + (count - 1) * step.as<Int128>() : 0;
    const Scalar whole_last =
        exact < 0 ? Scalar(static_cast<int64_t>(exact)) : Scalar(static_cast<uint64_t>(exact));
    encode("arange", start, dtype);
    encode("arange", whole ? whole_last : start.as<double>() + (steps - 1) * step.as<double>(),
           dtype);
    if (whole) computed = int64;
  }
  return generate(empty({count}, with_dtype(options, dtype)), computed, series);
}

Tensor arange(const Scalar& end, const Options& options) { return arange(0, end, 1, options); }

Tensor rand(const Shape& shape, const Options& options) {
  return random("rand", Series::Kind::uniform, shape, options);
}

Tensor randn(const Shape& shape, const Options& options) {
  return random("randn", Series::Kind::normal, shape, options);
}

Tensor rand_like(const Tensor& input, const Options& options) {
  return rand(input.shape(), like(input, options));
}

Tensor randn_like(const Tensor& input, const Options& options) {
  return randn(input.shape(), like(input, options));
}

}  // namespace tilewise
