#pragma once

// Reductions and scans. `dim` is one dim, several, or none for all of them.

#include <tilewise/value.hpp>

namespace tilewise {

using NormOrder = std::variant<double, std::string_view>;

/// The sum. Integers and bools give int64.
/// @python method
Tensor sum(const Tensor& input, const Dims& dim = std::nullopt, bool keepdim = false,
           std::optional<DType> dtype = std::nullopt);

/// The product. Integers and bools give int64.
/// @python method
Tensor prod(const Tensor& input, const Dims& dim = std::nullopt, bool keepdim = false,
            std::optional<DType> dtype = std::nullopt);

/// The mean.
/// @python method
Tensor mean(const Tensor& input, const Dims& dim = std::nullopt, bool keepdim = false,
            std::optional<DType> dtype = std::nullopt);

/// The variance: squares about the mean, over the count less `correction`. That is 1 unless it
/// is given or `unbiased` is false.
/// @python method
Tensor var(const Tensor& input, const Dims& dim = std::nullopt,
           std::optional<bool> unbiased = std::nullopt, bool keepdim = false,
           std::optional<double> correction = std::nullopt);

/// The square root of `var`. In Python it is called `std`.
/// @python method name=std
Tensor stddev(const Tensor& input, const Dims& dim = std::nullopt,
              std::optional<bool> unbiased = std::nullopt, bool keepdim = false,
              std::optional<double> correction = std::nullopt);

/// The largest value.
/// @python method
Tensor amax(const Tensor& input, const Dims& dim = std::nullopt, bool keepdim = false);

/// The smallest value.
/// @python method
Tensor amin(const Tensor& input, const Dims& dim = std::nullopt, bool keepdim = false);

/// The largest of all values.
/// @python method
Tensor max(const Tensor& input);

/// The largest values along `dim`, and the first index of each.
/// @python method
Extremes max(const Tensor& input, int64_t dim, bool keepdim = false);

/// `maximum` of two tensors.
/// @python method
Tensor max(const Tensor& input, const Tensor& other);

/// The first index of the largest value along `dim`, or in the flattened tensor.
/// @python method
Tensor argmax(const Tensor& input, std::optional<int64_t> dim = std::nullopt, bool keepdim = false);

/// The smallest of all values.
/// @python method
Tensor min(const Tensor& input);

/// The smallest values along `dim`, and the first index of each.
/// @python method
Extremes min(const Tensor& input, int64_t dim, bool keepdim = false);

/// `minimum` of two tensors.
/// @python method
Tensor min(const Tensor& input, const Tensor& other);

/// The first index of the smallest value along `dim`, or in the flattened tensor.
/// @python method
Tensor argmin(const Tensor& input, std::optional<int64_t> dim = std::nullopt, bool keepdim = false);

/// Whether any value is not zero.
/// @python method
Tensor any(const Tensor& input, const Dims& dim = std::nullopt, bool keepdim = false);

/// Whether no value is zero.
/// @python method
Tensor all(const Tensor& input, const Dims& dim = std::nullopt, bool keepdim = false);

/// How many values are not zero.
/// @python method
Tensor count_nonzero(const Tensor& input, const Dims& dim = std::nullopt);

/// `log(sum(exp(input)))`, without overflow.
/// @python method
Tensor logsumexp(const Tensor& input, const Dims& dim = std::nullopt, bool keepdim = false);

/// The `p`-norm of the values as one vector. `p` is any number, also 0 or infinite, or "fro" for 2.
/// @python method
Tensor norm(const Tensor& input, const NormOrder& p = 2.0, const Dims& dim = std::nullopt,
            bool keepdim = false, std::optional<DType> dtype = std::nullopt);

/// The running sum along `dim`. Integers and bools give int64.
/// @python method
Tensor cumsum(const Tensor& input, int64_t dim, std::optional<DType> dtype = std::nullopt);

}  // namespace tilewise
