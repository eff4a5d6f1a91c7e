#pragma once

// Ops that make tensors. They are float32 and row-major unless the options say otherwise; the
// `_like` forms take their defaults from the input.

#include <tilewise/tensor.hpp>

namespace tilewise {

/// A tensor whose elements are not initialised.
/// @python function
Tensor empty(const Shape& shape, const Options& options = {});

/// A tensor of zeros.
/// @python function
Tensor zeros(const Shape& shape, const Options& options = {});

/// A tensor of ones.
/// @python function
Tensor ones(const Shape& shape, const Options& options = {});

/// A tensor of one value, which also gives the default dtype.
/// @python function
Tensor full(const Shape& shape, const Scalar& fill_value, const Options& options = {});

/// Uniform random numbers in [0, 1). They do not depend on the layout, backend or thread count.
/// @python function
Tensor rand(const Shape& shape, const Options& options = {});

/// Standard normal random numbers. They do not depend on the layout, backend or thread count.
/// @python function
Tensor randn(const Shape& shape, const Options& options = {});

/// `empty` with the input's shape. Its dims keep their order in memory, as in PyTorch.
/// @python function
Tensor empty_like(const Tensor& input, const Options& options = {});

/// `empty_like`, filled with 0.
/// @python function
Tensor zeros_like(const Tensor& input, const Options& options = {});

/// `empty_like`, filled with 1.
/// @python function
Tensor ones_like(const Tensor& input, const Options& options = {});

/// `empty_like`, filled with a value.
/// @python function
Tensor full_like(const Tensor& input, const Scalar& fill_value, const Options& options = {});

/// `rand` with the input's shape.
/// @python function
Tensor rand_like(const Tensor& input, const Options& options = {});

/// `randn` with the input's shape.
/// @python function
Tensor randn_like(const Tensor& input, const Options& options = {});

/// The numbers from 0 up to `end`, which is left out.
/// @python function
Tensor arange(const Scalar& end, const Options& options = {});

/// The numbers from `start` to `end`, which is left out, `step` apart. The default dtype is int64
/// if all three are integers.
/// @python function
Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step = 1,
              const Options& options = {});

/// Starts the random numbers again from `seed`. Until it is called, each process draws its own.
/// @python function
void manual_seed(const Scalar& seed);

/// Where the random numbers stand, as two uint64 values, for a checkpoint.
/// @python function
Tensor get_rng_state();

/// Goes on with the random numbers from a state of `get_rng_state`.
/// @python function
void set_rng_state(const Tensor& state);

}  // namespace tilewise
