#pragma once

// Ops that take positions from a tensor. An index out of range is an error, and nothing is written.

#include <tilewise/value.hpp>

namespace tilewise {

/// An item of an index that may also be an integer or bool tensor.
using AnyIndex = std::variant<Index, Tensor>;

/// Python's `input[indices]`, by NumPy's rules. With a tensor among the indices, it is a copy.
Tensor index(const Tensor& input, const std::vector<AnyIndex>& indices);

/// Python's `input[indices] = values`. Of several writes to one place the last wins, unless they
/// `accumulate`.
Tensor index_put_(const Tensor& input, const std::vector<AnyIndex>& indices, const Value& values,
                  bool accumulate = false);

/// The slices of `dim` that the vector `index` lists.
/// @python method
Tensor index_select(const Tensor& input, int64_t dim, const Tensor& index);

/// The rows of `weight` that `input` lists, as a new last dim. The result has the layout of
/// `input`. Row `padding_idx` gets no gradient.
/// @python function
Tensor embedding(const Tensor& input, const Tensor& weight,
                 std::optional<int64_t> padding_idx = std::nullopt);

/// For each element of `index`, the input's element at that position of `dim`.
/// @python method
Tensor gather(const Tensor& input, int64_t dim, const Tensor& index);

/// Writes each element of `src`, or one number, to the position of `dim` that `index` gives.
/// @python method
Tensor scatter_(const Tensor& input, int64_t dim, const Tensor& index, const Value& src);

/// `scatter_` on a copy.
/// @python method
Tensor scatter(const Tensor& input, int64_t dim, const Tensor& index, const Value& src);

/// Adds each element of `src` at the position of `dim` that `index` gives.
/// @python method
Tensor scatter_add_(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src);

/// `scatter_add_` on a copy.
/// @python method
Tensor scatter_add(const Tensor& input, int64_t dim, const Tensor& index, const Tensor& src);

/// The indices of the elements that are not zero, one to a row.
/// @python method
Tensor nonzero(const Tensor& input);

}  // namespace tilewise
