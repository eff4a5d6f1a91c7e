#pragma once

#include <tilewise/tensor.hpp>

namespace tilewise {

enum class Negatives : std::uint8_t { refused, from_the_end };

/// `indices` as int32 or int64 on `device`, once each is known to be in range for a dim of `size`.
Tensor checked_indices(std::string_view op, const Tensor& indices, int64_t size,
                       Negatives negatives, Device device);

/// 0, 1, 2 and so on in `shape`. Written and read back, they tell which of several writes has won.
Tensor numbered(const Shape& shape, Device device);

/// `nonzero`, but row-major whatever the input is.
Tensor nonzero_rows(const Tensor& input);

}  // namespace tilewise
