#pragma once

#include <tilewise/tensor.hpp>

namespace tilewise {

enum class Negatives : std::uint8_t { refused, from_the_end };

/// `indices` as int32 or int64, once each is known to be in range for a dim of `size`.
Tensor checked_indices(std::string_view op, const Tensor& indices, int64_t size,
                       Negatives negatives);

/// `nonzero`, but row-major whatever the input is.
Tensor nonzero_rows(const Tensor& input);

}  // namespace tilewise
