// Copies that reorder the indices of dims.

#include <tilewise/ops/movement.hpp>

#include "ops/block_floats.hpp"
#include "ops/slabs.hpp"

namespace tilewise {
namespace {

/// `shift` modulo `extent`, from 0 up.
int64_t wrap(int64_t shift, int64_t extent) {
  if (extent == 0) return 0;
  return shift % extent + (shift % extent < 0 ? extent : 0);
}

const Op flip_op(
    "flip", +[](const Tensor& input, const Ints& dims) {
      Operand reversed(input);
      for (const int64_t dim : dims) {
        if (input.ndim() == 0) break;
        const int64_t extent = input.shape()[dim];
        reversed.view.slice(static_cast<int>(dim), extent - 1, extent, -1);
      }
      Tensor output = new_ordered_like("flip", input, input.dtype());
      transfer(output, reversed);
      return output;
    });

void add_rolled(TransferBatch& batch, const Operand& dst, const Operand& src, const Ints& shifts,
                int dim) {
  if (dim == dst.view.rank()) {
    batch.add(dst, src);
    return;
  }
  const auto add = [&](int64_t to, int64_t from, int64_t count) {
    if (count == 0) return;
    Operand dst_part = dst;
    Operand src_part = src;
    dst_part.view.slice(dim, to, count);
    src_part.view.slice(dim, from, count);
    add_rolled(batch, dst_part, src_part, shifts, dim + 1);
  };
  const int64_t kept = dst.view.axes[dim].extent - shifts[dim];
  add(0, kept, shifts[dim]);
  add(shifts[dim], 0, kept);
}

/// `shifts` has one entry for each dim, from 0 to below its size.
const Op roll_op(
    "roll", +[](const Tensor& input, const Ints& shifts) {
      Tensor output = new_like("roll", input, input.shape().sizes());
      if (output.numel() == 0) return output;
      TransferBatch batch;
      add_rolled(batch, output, input, shifts, 0);
      batch.flush();
      return output;
    });

const Op roll_flat_op(
    "roll_flat", +[](const Tensor& input, int64_t shift) {
      Tensor output = new_like("roll", input, input.shape().sizes());
      write_in_slabs(output, input.dtype(), 1, [&](const Operand& buffer, int64_t first) {
        const int64_t from = wrap(first - shift, input.numel());
        const int64_t count = buffer.view.volume();
        const int64_t unwrapped = std::min(count, input.numel() - from);
        Operand head = buffer;
        Operand tail = buffer;
        head.view.slice(0, 0, unwrapped);
        tail.view.slice(0, unwrapped, count - unwrapped);
        read_slab(head, input, from);
        read_slab(tail, input, 0);
      });
      return output;
    });

}  // namespace

Tensor flip(const Tensor& input, const Ints& dims) {
  if (is_packed(input)) return via_floats(input, [&](const Tensor& x) { return flip(x, dims); });
  const Ints flipped = resolve_dims("flip", input.shape(), dims);
  return derived("flip", input, flip_op(input, flipped), [&] {
    return [flipped](const Tensor& grad, Inputs& inputs) { inputs.add(0, flip_op(grad, flipped)); };
  });
}

Tensor roll(const Tensor& input, const Ints& shifts, const Dims& dims) {
  if (is_packed(input))
    return via_floats(input, [&](const Tensor& x) { return roll(x, shifts, dims); });
  const bool flattened = !dims || dims->empty();
  if (shifts.size() != (flattened ? 1 : dims->size())) {
    fail("roll", "shifts {} must have one entry for each of dims {}, or one if there are none",
         text(shifts), text(dims.value_or(Ints{})));
  }
  if (flattened) {
    const int64_t shift = wrap(shifts[0], input.numel());
    return derived("roll", input, roll_flat_op(input, shift), [&] {
      return [shift](const Tensor& grad, Inputs& inputs) { inputs.add(0, roll(grad, {-shift})); };
    });
  }
  Ints total(input.ndim(), 0);
  for (std::size_t i = 0; i < shifts.size(); ++i) {
    const int dim = resolve_existing_dim("roll", input.shape(), (*dims)[i]);
    const int64_t extent = input.shape()[dim];
    total[dim] = wrap(total[dim] - extent + wrap(shifts[i], extent), extent);
  }
  return derived("roll", input, roll_op(input, total), [&] {
    for (int dim = 0; dim < input.ndim(); ++dim) total[dim] = wrap(-total[dim], input.shape()[dim]);
    return [total](const Tensor& grad, Inputs& inputs) { inputs.add(0, roll_op(grad, total)); };
  });
}

}  // namespace tilewise
