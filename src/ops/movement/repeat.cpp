#include <tilewise/ops/indexing.hpp>
#include <tilewise/ops/movement.hpp>
#include <tilewise/ops/reductions.hpp>

#include "layout/pieces.hpp"
#include "ops/block_floats.hpp"
#include "ops/support.hpp"

namespace tilewise {
namespace {

enum class Repeated : std::uint8_t { whole, each_index };

/// Splits each dim of `dst` below `dims` in two, a part that follows `src` and a part over which
/// `src` is broadcast, and adds the transfers.
void add_repeats(TransferBatch& batch, const Operand& dst, const Operand& src, int dims,
                 Repeated repeated) {
  if (dims == 0) {
    batch.add(dst, src);
    return;
  }
  const int dim = dims - 1;
  const int64_t extent = src.view.axes[dim].extent;
  const int64_t times = dst.view.axes[dim].extent / extent;
  const bool whole = repeated == Repeated::whole;
  for_each_split_piece(
      dst.view, dim, whole ? extent : times, [&](const View& piece, int64_t first, int64_t step) {
        const int64_t outer = piece.axes[dim].extent;
        Operand source = src;
        if (whole) {
          source.view.axes.insert_at(dim, Axis::plain(outer, 0));
        } else {
          source.view.slice(dim, first, outer, step);
          source.view.axes.insert_at(dim + 1, Axis::plain(times, 0));
        }
        add_repeats(batch, {*dst.storage, dst.dtype, piece}, source, dim, repeated);
      });
}

/// `repeats` has an entry for each dim of the result.
Tensor repeat_as(std::string_view op, const Tensor& input, const Ints& repeats, Repeated repeated) {
  Operand source(input);
  while (source.view.axes.size() < repeats.size()) source.view.axes.insert_at(0, Axis{});
  Ints sizes = source.view.extents();
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    sizes[dim] = checked_mul(op, sizes[dim], repeats[dim]);
  }
  Tensor output = new_like(op, input, sizes);
  if (output.numel() == 0) return output;
  TransferBatch batch;
  add_repeats(batch, output, source, output.ndim(), repeated);
  batch.flush();
  return output;
}

const Op repeat_op(
    "repeat", +[](const Tensor& input, const Ints& repeats) {
      return repeat_as("repeat", input, repeats, Repeated::whole);
    });

const Op interleave_op(
    "repeat_interleave", +[](const Tensor& input, int64_t times, int64_t dim) {
      Ints repeats(input.ndim(), 1);
      repeats[dim] = times;
      return repeat_as("repeat_interleave", input, repeats, Repeated::each_index);
    });

/// Adds up the copies, a dim at a time.
autodiff::Rule repeat_rule(const Tensor& input, const Ints& repeats, Repeated repeated) {
  return [=, shape = input.shape()](const Tensor& grad, Inputs& inputs) {
    if (grad.numel() == 0) return;
    Tensor total = grad.to(Layout::row_major());
    int64_t inner = 1;
    for (int dim = grad.ndim() - 1; dim >= 0; --dim) {
      const int64_t extent = grad.shape()[dim] / repeats[dim];
      const int64_t copied = repeated == Repeated::whole ? inner * extent : inner;
      if (repeats[dim] > 1) {
        total =
            sum(reshape(total, {-1, repeats[dim], copied}), 1, false, compute_type(grad.dtype()));
      }
      inner *= extent;
    }
    inputs.add(0, reshape(total, shape.sizes()));
  };
}

Tensor interleave_each(const Tensor& input, const Tensor& repeats, int64_t dim) {
  const std::vector<int64_t> counts = repeats.to_vector<int64_t>();
  int64_t total = 0;
  for (const int64_t count : counts) {
    if (count < 0) fail("repeat_interleave", "the count {} is negative", count);
    total = checked_add("repeat_interleave", total, count);
  }
  const Tensor indices =
      new_tensor("repeat_interleave", {total}, int64, Layout::row_major(), Device::cpu());
  auto* next = static_cast<int64_t*>(indices.data());
  for (int64_t i = 0; i < std::ssize(counts); ++i) next = std::fill_n(next, counts[i], i);
  return index_select(input, dim, indices);
}

}  // namespace

Tensor repeat(const Tensor& input, const Ints& repeats) {
  if (is_packed(input))
    return via_floats(input, [&](const Tensor& x) { return repeat(x, repeats); });
  if (std::ssize(repeats) < input.ndim()) {
    fail("repeat", "counts {} are fewer than the dims of shape {}", text(repeats),
         text(input.shape()));
  }
  if (std::ranges::any_of(repeats, [](int64_t count) { return count < 0; })) {
    fail("repeat", "counts {} include a negative one", text(repeats));
  }
  return derived("repeat", input, repeat_op(input, repeats),
                 [&] { return repeat_rule(input, repeats, Repeated::whole); });
}

Tensor repeat_interleave(const Tensor& input, int64_t repeats, std::optional<int64_t> dim) {
  if (is_packed(input))
    return via_floats(input, [&](const Tensor& x) { return repeat_interleave(x, repeats, dim); });
  if (repeats < 0) fail("repeat_interleave", "the count {} is negative", repeats);
  if (!dim) return repeat_interleave(flatten(input), repeats, 0);
  const int axis = resolve_existing_dim("repeat_interleave", input.shape(), *dim);
  return derived("repeat_interleave", input, interleave_op(input, repeats, axis), [&] {
    Ints counts(input.ndim(), 1);
    counts[axis] = repeats;
    return repeat_rule(input, counts, Repeated::each_index);
  });
}

Tensor repeat_interleave(const Tensor& input, const Tensor& repeats, std::optional<int64_t> dim) {
  constexpr std::string_view op = "repeat_interleave";
  if (!is_integer(repeats.dtype())) {
    fail<TypeError>(op, "the counts must be integers, not {}", name(repeats.dtype()));
  }
  if (repeats.ndim() <= 1 && repeats.numel() == 1) {
    return repeat_interleave(input, repeats.item().as<int64_t>(), dim);
  }
  if (!dim) return repeat_interleave(flatten(input), repeats, 0);
  const int axis = resolve_existing_dim(op, input.shape(), *dim);
  if (repeats.ndim() != 1 || repeats.numel() != input.shape()[axis]) {
    fail(op, "counts of shape {} must have one entry, or one for each index of dim {} of shape {}",
         text(repeats.shape()), *dim, text(input.shape()));
  }
  return interleave_each(input, repeats, axis);
}

}  // namespace tilewise
