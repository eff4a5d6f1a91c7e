#include <tilewise/ops.hpp>

#include "core/arithmetic.hpp"
#include "ops/block_floats.hpp"
#include "ops/elementwise/fill_where.hpp"
#include "ops/support.hpp"

namespace tilewise {
namespace {

/// Zeros the elements beyond `diagonal`: above it for the `lower` triangle, else below.
Tensor masked(std::string_view op, const Tensor& input, int64_t diagonal, bool lower,
              const Out& out) {
  if (input.numel() == 0)
    return fill_where(op, input, zeros({}, {bool_, input.device()}), false, out);
  const int64_t height = input.shape()[-2];
  const int64_t width = input.shape()[-1];
  // The mask is constant along each diagonal, so it is a view of one vector. That runs the way that
  // the input does in memory.
  const auto& axes = input.view().axes;
  const int64_t way = lowest_stride(axes[axes.size() - 2]) == 1 ? -1 : 1;
  const int64_t first = way > 0 ? -height : width;
  const Tensor offsets = arange(first, first + way * (height + width), way, input.device());
  const Tensor diagonals = lower ? gt(offsets, diagonal) : lt(offsets, diagonal);
  const View mask{.base = -way * first,
                  .axes = {Axis::plain(height, -way), Axis::plain(width, way)}};
  return fill_where(op, input, diagonals.with_view(mask), false, out);
}

/// Parts that the diagonal does not cross are only copied or cleared.
void write_triangle(const Tensor& dst, const Tensor& src, int64_t diagonal, bool lower) {
  constexpr int64_t largest_side = 256;
  const int64_t height = src.shape()[-2];
  const int64_t width = src.shape()[-1];
  if (lower ? diagonal >= width - 1 : diagonal <= 1 - height) {
    dst.copy_(src);
  } else if (lower ? diagonal <= -height : diagonal >= width) {
    dst.fill_(false);
  } else if (std::max(height, width) <= largest_side) {
    masked(lower ? "tril" : "triu", src, diagonal, lower, dst);
  } else {
    const int dim = height >= width ? -2 : -1;
    const int64_t half = round_up(src.shape()[dim] / 2, Layout::default_tile_size);
    const Tensors to = split(dst, {half, src.shape()[dim] - half}, dim);
    const Tensors from = split(src, {half, src.shape()[dim] - half}, dim);
    write_triangle(to[0], from[0], diagonal, lower);
    write_triangle(to[1], from[1], diagonal + (dim == -2 ? half : -half), lower);
  }
}

Tensor triangle(std::string_view op, const Tensor& input, int64_t diagonal, bool lower,
                const Out& out) {
  if (input.ndim() < 2) fail(op, "shape {} has fewer than 2 dims", text(input.shape()));
  const int64_t side = std::max(input.shape()[-2], input.shape()[-1]);
  if (out || is_packed(input) || !input.device().is_host() || side < 1024)
    return masked(op, input, diagonal, lower, out);
  const Tensor output = new_ordered_like(op, input, input.dtype());
  write_triangle(output, input.detach(), diagonal, lower);
  return derived(op, input, output, [&] {
    return [=](const Tensor& grad, Inputs& inputs) {
      inputs.add(0, triangle(op, grad, diagonal, lower, std::nullopt));
    };
  });
}

}  // namespace

Tensor tril(const Tensor& input, int64_t diagonal, const Out& out) {
  return triangle("tril", input, diagonal, true, out);
}

Tensor triu(const Tensor& input, int64_t diagonal, const Out& out) {
  return triangle("triu", input, diagonal, false, out);
}

}  // namespace tilewise
