#include "ops/indexing/indices.hpp"

#include <tilewise/ops/creation.hpp>
#include <tilewise/ops/movement.hpp>
#include <tilewise/ops/reductions.hpp>

#include "ops/support.hpp"

namespace tilewise {

Tensor checked_indices(std::string_view op, const Tensor& indices, int64_t size,
                       Negatives negatives, Device device) {
  if (!is_integer(indices.dtype()) && indices.numel() > 0) {
    fail<TypeError>(op, "indices must be integers, not {}", name(indices.dtype()));
  }
  const Tensor distinct = indices.with_view(without_repeats(indices.view()));
  const int64_t lowest = negatives == Negatives::refused ? 0 : -size;
  // As unsigned numbers, negative ones are too large, so one pass clears the usual case.
  const auto are_plainly_in_range = [&] {
    return indices.dtype() == int64 &&
           max(Tensor::unchecked(distinct.storage(), uint64, distinct.layout(), distinct.view()))
                   .item()
                   .as<std::uint64_t>() < static_cast<std::uint64_t>(size);
  };
  if (indices.numel() > 0 && !are_plainly_in_range()) {
    for (const Scalar& extreme : {max(distinct).item(), min(distinct).item()}) {
      const auto index = extreme.as<int64_t>();
      if (extreme.default_dtype() == uint64 || index < lowest || index >= size) {
        fail<IndexError>(op, "index {} is out of range for a dim of size {}", text(extreme), size);
      }
    }
  }
  if ((indices.dtype() == int32 || indices.dtype() == int64) && indices.device() == device)
    return indices;
  const Tensor wide = brought(op, distinct, {int64, Layout::row_major(), device});
  return wide.with_view(repeated_view(wide.view(), indices.shape().sizes()));
}

Tensor numbered(const Shape& shape, Device device) {
  return reshape(arange(shape.volume(), device), shape.sizes());
}

}  // namespace tilewise
