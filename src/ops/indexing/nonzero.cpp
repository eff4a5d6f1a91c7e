#include <tilewise/ops.hpp>

#include "core/arithmetic.hpp"
#include "ops/indexing/indices.hpp"
#include "ops/slabs.hpp"

namespace tilewise {
namespace {

/// A running count of the hits gives each its row. The misses all go to one row past the end.
void list_by_counting(const Tensor& output, const Tensor& input) {
  const int64_t total = output.shape()[0];
  const Tensor hits = flatten(input.to({bool_, Layout::row_major()}));
  const Tensor places =
      scatter_(empty({total + 1}, {int64, input.device()}), 0,
               where(hits, cumsum(hits, 0) - 1, total), numbered(hits.shape(), input.device()));
  Tensor rest = narrow(places, 0, 0, total);
  for (int dim = input.ndim() - 1; dim >= 0; --dim) {
    remainder(rest, input.shape()[dim], select(output, 1, dim));
    rest = floor_divide(rest, input.shape()[dim]);
  }
}

/// The host reads the input as bools, a slab at a time.
const Op nonzero_op(
    "nonzero", +[](const Tensor& input) {
      const int rank = input.ndim();
      const auto total = count_nonzero(input).item().as<int64_t>();
      Tensor output =
          new_tensor("nonzero", {total, rank}, int64, Layout::row_major(), input.device());
      if (output.numel() == 0) return output;
      if (!input.device().is_host()) {
        list_by_counting(output, input.detach());
        return output;
      }
      auto* const rows = static_cast<int64_t*>(output.data());
      const int64_t width = input.shape()[-1];
      const int64_t slab = std::min(input.numel(), 128 * kib);
      const Storage flags(slab);
      std::vector<int64_t> found(slab);
      Ints index(rank, 0);
      int64_t written = 0;
      int64_t row_start = 0;
      for (int64_t first = 0; first < input.numel(); first += slab) {
        const int64_t count = std::min(slab, input.numel() - first);
        read_slab({flags, bool_, dense_view(Ints{count})}, input, first);
        const std::byte* const is_hit = flags.data();
        int64_t hits = 0;
        // Without a branch, which a random mask would mispredict half the time.
        for (int64_t i = 0; i < count; ++i) {
          found[hits] = first + i;
          hits += is_hit[i] != std::byte{0} ? 1 : 0;
        }
        // The bound holds even if another thread changes the input meanwhile.
        for (int64_t hit = 0; hit < hits && written < total; ++hit, ++written) {
          for (; found[hit] - row_start >= width; row_start += width) {
            for (int dim = rank - 2; ++index[dim] == input.shape()[dim]; --dim) index[dim] = 0;
          }
          int64_t* const row = rows + written * rank;
          for (int dim = 0; dim < rank; ++dim)
            row[dim] = dim < rank - 1 ? index[dim] : found[hit] - row_start;
        }
      }
      std::fill(rows + written * rank, rows + total * rank, 0);
      return output;
    });

}  // namespace

Tensor nonzero(const Tensor& input) {
  Tensor rows = nonzero_op(input);
  if (rows.layout() == input.layout()) return rows;
  return new_tensor("nonzero", rows.shape().sizes(), int64, input.layout(), input.device())
      .copy_(rows);
}

Tensor nonzero_rows(const Tensor& input) { return nonzero_op(input); }

}  // namespace tilewise
