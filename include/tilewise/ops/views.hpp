#pragma once

// Ops that return views of their input, in constant time and in any layout.

#include <tilewise/tensor.hpp>

namespace tilewise {

/// A view whose dim `i` is the input's dim `dims[i]`.
/// @python method
Tensor permute(const Tensor& input, const Ints& dims);

/// A view with two dims swapped.
/// @python method
Tensor transpose(const Tensor& input, int64_t dim0, int64_t dim1);

/// A view of a tensor of at most two dims, with those swapped.
/// @python method
Tensor t(const Tensor& input);

/// A view with the dims `source` moved to the places `destination`. The rest keep their order.
/// @python method
Tensor movedim(const Tensor& input, const Ints& source, const Ints& destination);

/// A view with the same elements in another shape. One size may be -1. It is an error if the
/// memory cannot be addressed that way; `reshape` copies instead.
/// @python method
Tensor view(const Tensor& input, const Ints& shape);

/// A view of the same bits as another dtype of the same size.
/// @python method
Tensor view(const Tensor& input, DType dtype);

/// A view without the dims of size 1: all of them, or those among `dim`.
/// @python method
Tensor squeeze(const Tensor& input, const Dims& dim = std::nullopt);

/// A view with a new dim of size 1 at `dim`.
/// @python method
Tensor unsqueeze(const Tensor& input, int64_t dim);

/// A view that repeats dims of size 1, and adds leading dims, without a copy. A size of -1 keeps
/// the dim. The repeated elements cannot be written.
/// @python method
Tensor expand(const Tensor& input, const Ints& size);

/// A view of `length` indices of `dim`, from `start`.
/// @python method
Tensor narrow(const Tensor& input, int64_t dim, int64_t start, int64_t length);

/// A view of one index of `dim`, without that dim.
/// @python method
Tensor select(const Tensor& input, int64_t dim, int64_t index);

/// Views of `split_size_or_sections` indices of `dim` each. The last may be shorter.
/// @python method
Tensors split(const Tensor& input, int64_t split_size_or_sections, int64_t dim = 0);

/// Views of the listed sizes along `dim`, which must add up to its size.
/// @python method
Tensors split(const Tensor& input, const Ints& split_size_or_sections, int64_t dim = 0);

/// Views of `ceil(size / chunks)` indices of `dim` each, so there may be fewer than `chunks`.
/// @python method
Tensors chunk(const Tensor& input, int64_t chunks, int64_t dim = 0);

/// A view of each index of `dim`, without that dim.
/// @python method
Tensors unbind(const Tensor& input, int64_t dim = 0);

/// Keeps `split(x, {n})` from being read as a piece size.
inline Tensors split(const Tensor& input, std::initializer_list<int64_t> sizes, int64_t dim = 0) {
  return split(input, Ints(sizes), dim);
}

}  // namespace tilewise
