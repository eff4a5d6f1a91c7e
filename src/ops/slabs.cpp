#include "ops/slabs.hpp"

#include <tilewise/runtime.hpp>

#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "layout/pieces.hpp"

#include <numeric>

namespace tilewise {
namespace {

/// Pairs each box of the slab of `tensor` at `first` with its place in the buffer.
template <class Add>
void for_each_pair(const Operand& buffer, const Tensor& tensor, int64_t first, const Add& add) {
  for_each_flat_piece(tensor.view(), first, first + buffer.view.volume(),
                      [&](const View& piece, int64_t position) {
                        Operand place(*buffer.storage, buffer.dtype, dense_view(piece.extents()));
                        place.view.base = buffer.view.base + position - first;
                        add(Operand(tensor, piece), place);
                      });
}

}  // namespace

void write_in_slabs(const Tensor& dst, DType dtype, int64_t row,
                    const std::function<void(const Operand&, int64_t)>& fill) {
  const int64_t count = dst.numel();
  if (count == 0) return;
  if (dst.dtype() == dtype && is_one_run(dst.view())) {
    View whole = dense_view(Ints{count});
    whole.base = dst.view().base;
    fill({dst, whole}, 0);
    return;
  }

  int64_t slab =
      std::min(count, get_num_threads() * part_scale(dst.device()) * 256 * kib / itemsize(dtype));
  if (slab < count) {
    // Whole rows, and better still whole rows of tiles, make the fewest and the most alike boxes.
    const int64_t width = dst.shape()[-1];
    int64_t unit = std::max(row, width) <= slab ? std::lcm(row, width) : count;
    // Boxes that differ from slab to slab each need a plan, which only a large slab repays.
    if (unit > slab / Layout::default_tile_size) slab = std::min(count, 3 * slab);
    if (unit <= slab / Layout::default_tile_size) unit *= Layout::default_tile_size;
    if (unit <= slab) slab -= slab % unit;
  }
  const LongCall long_call(count * itemsize(dtype));
  const Storage storage(slab * itemsize(dtype), dst.device());
  TransferBatch batch;
  for (int64_t first = 0; first < count; first += slab) {
    const Operand buffer(storage, dtype, dense_view(Ints{std::min(slab, count - first)}));
    fill(buffer, first);
    for_each_pair(buffer, dst, first,
                  [&](const Operand& piece, const Operand& place) { batch.add(piece, place); });
    batch.flush();
  }
}

void read_slab(const Operand& buffer, const Tensor& src, int64_t first) {
  TransferBatch batch;
  for_each_pair(buffer, src, first,
                [&](const Operand& piece, const Operand& place) { batch.add(place, piece); });
  batch.flush();
}

}  // namespace tilewise
