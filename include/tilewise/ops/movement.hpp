#pragma once

// Ops that move elements. A result has the layout of the first tensor input.

#include <tilewise/tensor.hpp>

#include <string_view>

namespace tilewise {

/// The input if it is dense in its own layout, else a dense copy.
/// @python method
Tensor contiguous(const Tensor& input);

/// A dense copy with the same layout, dtype and padding.
/// @python method
Tensor clone(const Tensor& input);

/// Writes `src`, broadcast and cast, to `input`. They may have any layouts, and may overlap.
/// @python method
Tensor copy_(const Tensor& input, const Tensor& src);

/// Sets every element to `value`.
/// @python method
Tensor fill_(const Tensor& input, const Scalar& value);

/// Sets every element to zero.
/// @python method
Tensor zero_(const Tensor& input);

/// The same elements in another shape: a view where possible, else a copy. One size may be -1.
/// @python method
Tensor reshape(const Tensor& input, const Ints& shape);

/// `reshape` with the dims from `start_dim` to `end_dim` made one.
/// @python method
Tensor flatten(const Tensor& input, int64_t start_dim = 0, int64_t end_dim = -1);

/// `reshape` with `dim` made into dims of `sizes`. One size may be -1.
/// @python method
Tensor unflatten(const Tensor& input, int64_t dim, const Ints& sizes);

/// Joins tensors along `dim`. Their dtypes are promoted, and their layouts may differ.
/// @python function
Tensor cat(const Tensors& tensors, int64_t dim = 0);

/// Joins tensors of one shape along a new dim.
/// @python function
Tensor stack(const Tensors& tensors, int64_t dim = 0);

/// Grows the logical shape. `pad` holds (before, after) pairs, from the last dim backwards; a
/// negative amount crops. `mode` is "constant", "reflect", "replicate" or "circular".
/// @python function
Tensor pad(const Tensor& input, const Ints& pad, std::string_view mode = "constant",
           const std::optional<Scalar>& value = std::nullopt);

/// A copy with the order of `dims` reversed.
/// @python method
Tensor flip(const Tensor& input, const Ints& dims);

/// A copy rotated by `shifts` along `dims`. Without dims, the flattened tensor is rotated.
/// @python method
Tensor roll(const Tensor& input, const Ints& shifts, const Dims& dims = std::nullopt);

/// Copies of the whole tensor, `repeats[i]` of them along dim `i`. More counts add leading dims.
/// @python method
Tensor repeat(const Tensor& input, const Ints& repeats);

/// Repeats index `i` of `dim` `repeats[i]` times. Without a dim, the input is flattened first.
/// @python method
Tensor repeat_interleave(const Tensor& input, const Tensor& repeats,
                         std::optional<int64_t> dim = std::nullopt);

/// Repeats each index of `dim` `repeats` times. Without a dim, the input is flattened first.
/// @python method
Tensor repeat_interleave(const Tensor& input, int64_t repeats,
                         std::optional<int64_t> dim = std::nullopt);

/// A copy whose padded shape is rounded up to 32x32 tiles and whose padding is `value`. As in
/// TT-NN, the logical shape and the layout stay as they are.
/// @python method
Tensor pad_to_tile(const Tensor& input, const Scalar& value = 0);

/// The padded tensor cut to `shape`, which must fill the same 32x32 tiles as the input's. Where it
/// is larger than the logical shape, it asks for pad values.
/// @python method
Tensor unpad_from_tile(const Tensor& input, const Shape& shape);

}  // namespace tilewise
