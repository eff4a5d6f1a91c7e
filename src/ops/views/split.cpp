// Views of ranges of one dim.

#include <tilewise/ops/views.hpp>

#include "core/arithmetic.hpp"
#include "ops/views/gradients.hpp"

namespace tilewise {
namespace {

/// A view takes about 600 bytes, and an expanded or empty dim can be any size.
constexpr int64_t most_pieces = int64_t{1} << 24;

void check_piece_count(std::string_view op, int64_t count) {
  if (count > most_pieces) fail(op, "{} pieces are above the limit of {}", count, most_pieces);
}

/// `count` sizes that add up to `extent`: all `size` but for the last.
Ints equal_sizes(int64_t extent, int64_t size, int64_t count) {
  Ints sizes(count, size);
  sizes.back() = extent - size * (count - 1);
  return sizes;
}

const Op narrow_op(
    "narrow", +[](const Tensor& input, int64_t dim, int64_t start, int64_t length) {
      View view = input.view();
      view.slice(static_cast<int>(dim), start, length);
      return input.with_view(view);
    });

const Op select_op(
    "select", +[](const Tensor& input, int64_t dim, int64_t index) {
      View view = input.view();
      view.select(static_cast<int>(dim), index);
      return input.with_view(view);
    });

const Op split_op(
    "split", +[](const Tensor& input, const Ints& sizes, int64_t dim) {
      Tensors pieces;
      pieces.reserve(sizes.size());
      int64_t start = 0;
      for (const int64_t size : sizes) {
        pieces.push_back(narrow_op(input, dim, start, size));
        start += size;
      }
      return pieces;
    });

const Op chunk_op(
    "chunk", +[](const Tensor& input, int64_t chunks, int64_t dim) {
      const int64_t extent = input.shape()[dim];
      const int64_t size = ceil_div(extent, chunks);
      const int64_t count = extent == 0 ? chunks : ceil_div(extent, size);
      check_piece_count("chunk", count);
      return split_op(input, equal_sizes(extent, size, count), dim);
    });

const Op unbind_op(
    "unbind", +[](const Tensor& input, int64_t dim) {
      Tensors pieces;
      pieces.reserve(input.shape()[dim]);
      for (int64_t i = 0; i < input.shape()[dim]; ++i) pieces.push_back(select_op(input, dim, i));
      return pieces;
    });

Tensor as_range(const Tensor& input, Tensor piece, int dim, int64_t start) {
  const int64_t length = piece.shape()[dim];
  return derived("narrow", input, std::move(piece), [&] {
    return added_to_part([=](const Tensor& total) { return narrow_op(total, dim, start, length); });
  });
}

Tensors as_ranges(const Tensor& input, Tensors pieces, int dim) {
  int64_t start = 0;
  for (Tensor& piece : pieces) {
    piece = as_range(input, std::move(piece), dim, start);
    start += piece.shape()[dim];
  }
  return pieces;
}

Tensor as_layer(const Tensor& input, Tensor piece, int dim, int64_t index) {
  return derived("select", input, std::move(piece), [&] {
    return added_to_part([=](const Tensor& total) { return select_op(total, dim, index); });
  });
}

}  // namespace

Tensor narrow(const Tensor& input, int64_t dim, int64_t start, int64_t length) {
  const int axis = resolve_existing_dim("narrow", input.shape(), dim);
  const int64_t extent = input.shape()[axis];
  if (start < -extent || start > extent) {
    fail<IndexError>("narrow", "start {} is out of range for dim {} of shape {}", start, dim,
                     text(input.shape()));
  }
  const int64_t first = start < 0 ? start + extent : start;
  if (length < 0) fail("narrow", "length {} is negative", length);
  if (length > extent - first) {
    fail("narrow", "start {} and length {} run past dim {} of shape {}, which has {}", start,
         length, dim, text(input.shape()), extent);
  }
  return as_range(input, narrow_op(input, axis, first, length), axis, first);
}

Tensor select(const Tensor& input, int64_t dim, int64_t index) {
  const int axis = resolve_existing_dim("select", input.shape(), dim);
  const int64_t place = resolve_index("select", input.shape(), axis, index);
  return as_layer(input, select_op(input, axis, place), axis, place);
}

Tensors split(const Tensor& input, int64_t split_size_or_sections, int64_t dim) {
  const int64_t size = split_size_or_sections;
  const int axis = resolve_existing_dim("split", input.shape(), dim);
  const int64_t extent = input.shape()[axis];
  if (size < 0 || (size == 0 && extent > 0)) {
    fail("split", "the piece size must be positive, not {}, as dim {} of shape {} has {}", size,
         dim, text(input.shape()), extent);
  }
  const int64_t count = extent == 0 ? 1 : ceil_div(extent, size);
  check_piece_count("split", count);
  return as_ranges(input, split_op(input, equal_sizes(extent, size, count), axis), axis);
}

Tensors split(const Tensor& input, const Ints& split_size_or_sections, int64_t dim) {
  const Ints& sizes = split_size_or_sections;
  const int axis = resolve_existing_dim("split", input.shape(), dim);
  check_piece_count("split", std::ssize(sizes));
  int64_t total = 0;
  for (const int64_t size : sizes) {
    if (size < 0) fail("split", "sizes {} include a negative one", text(sizes));
    total = checked_add("split", total, size);
  }
  if (total != input.shape()[axis]) {
    fail("split", "sizes {} add up to {}, but dim {} of shape {} has {}", text(sizes), total, dim,
         text(input.shape()), input.shape()[axis]);
  }
  return as_ranges(input, split_op(input, sizes, axis), axis);
}

Tensors chunk(const Tensor& input, int64_t chunks, int64_t dim) {
  const int axis = resolve_existing_dim("chunk", input.shape(), dim);
  if (chunks <= 0) fail("chunk", "the number of chunks must be positive, not {}", chunks);
  return as_ranges(input, chunk_op(input, chunks, axis), axis);
}

Tensors unbind(const Tensor& input, int64_t dim) {
  const int axis = resolve_existing_dim("unbind", input.shape(), dim);
  check_piece_count("unbind", input.shape()[axis]);
  Tensors pieces = unbind_op(input, axis);
  for (int64_t i = 0; Tensor& piece : pieces) piece = as_layer(input, std::move(piece), axis, i++);
  return pieces;
}

}  // namespace tilewise
