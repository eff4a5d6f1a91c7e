#include <tilewise/operators.hpp>
#include <tilewise/ops/movement.hpp>

#include "ops/block_floats.hpp"
#include "ops/support.hpp"

namespace tilewise {
namespace {

/// Where the input lies in the output, for each dim.
struct Placement {
  Ints before;  // Negative where the input is cropped.
  Ints sizes;
};

Placement place(const Shape& shape, const Ints& amounts) {
  Placement placement{.before = Ints(shape.rank(), 0), .sizes = shape.sizes()};
  for (std::size_t pair = 0; pair < amounts.size() / 2; ++pair) {
    const std::size_t dim = shape.rank() - 1 - pair;
    placement.before[dim] = amounts[2 * pair];
    placement.sizes[dim] = checked_add(
        "pad", placement.sizes[dim], checked_add("pad", amounts[2 * pair], amounts[2 * pair + 1]));
  }
  return placement;
}

/// `count` output indices from `to`, which take input indices from `from`, `step` apart.
struct Band {
  int64_t to;
  int64_t count;
  int64_t from;
  int64_t step;
};

/// The part of the output's dim that lies before (-1), over (0) or after (1) the input.
Band band(std::string_view mode, int side, int64_t extent, int64_t before, int64_t size) {
  const std::array<int64_t, 4> edges{0, std::clamp<int64_t>(before, 0, size),
                                     std::clamp<int64_t>(before + extent, 0, size), size};
  const int64_t index = edges[side + 1] - before;
  Band band{
      .to = edges[side + 1], .count = edges[side + 2] - edges[side + 1], .from = index, .step = 1};
  if (side == 0) return band;
  const int64_t edge = side < 0 ? 0 : extent - 1;
  if (mode == "reflect") return {band.to, band.count, 2 * edge - index, -1};
  if (mode == "replicate") return {band.to, band.count, edge, 0};
  return {band.to, band.count, index - side * extent, 1};
}

/// Calls `visit(to, from)` for each combination of bands in the dims from `dim` on.
template <class Visit>
void for_each_band(const View& dst, const View& src, int dim, const Placement& placement,
                   std::string_view mode, const Visit& visit) {
  if (dim == dst.rank()) {
    visit(dst, src);
    return;
  }
  for (const int side : {-1, 0, 1}) {
    const auto [to, count, from, step] =
        band(mode, side, src.axes[dim].extent, placement.before[dim], placement.sizes[dim]);
    if (count == 0 || (side != 0 && mode == "constant")) continue;
    View dst_band = dst;
    View src_band = src;
    dst_band.slice(dim, to, count);
    src_band.slice(dim, from, count, step);
    for_each_band(dst_band, src_band, dim + 1, placement, mode, visit);
  }
}

autodiff::Rule pad_rule(const Ints& sizes, const Placement& placement, std::string_view mode) {
  return [sizes, placement, mode = std::string(mode)](const Tensor& grad, Inputs& inputs) {
    if (mode == "constant") {
      Ints opposite;
      for (auto dim = std::ssize(sizes) - 1; dim >= 0; --dim) {
        opposite.push_back(-placement.before[dim]);
        opposite.push_back(placement.before[dim] + sizes[dim] - placement.sizes[dim]);
      }
      return inputs.add(0, pad(grad, opposite));
    }
    inputs.add_to_part(0, [&](const Tensor& total) {
      for_each_band(grad.view(), total.view(), 0, placement, mode,
                    [&](const View& to, const View& from) {
                      const Tensor part = total.with_view(without_repeats(from));
                      part += autodiff::summed_to(grad.with_view(to), part.shape().sizes());
                    });
    });
  };
}

const Op pad_op(
    "pad",
    +[](const Tensor& input, const Ints& amounts, std::string_view mode, const Scalar& value) {
      const Placement placement = place(input.shape(), amounts);
      const Constant constant("pad", value, input.dtype());
      Tensor output = new_like("pad", input, placement.sizes);
      if (output.numel() == 0) return output;
      TransferBatch batch;
      for_each_band(
          output.view(), input.view(), 0, placement, mode,
          [&](const View& to, const View& from) { batch.add({output, to}, {input, from}); });
      if (mode == "constant") {
        Ints start;
        Ints extents;
        for (int dim = 0; dim < input.ndim(); ++dim) {
          const Band middle =
              band(mode, 0, input.shape()[dim], placement.before[dim], placement.sizes[dim]);
          start.push_back(middle.to);
          extents.push_back(middle.count);
        }
        fill_around(batch, output, start, extents, constant);
      }
      batch.flush();
      return output;
    });

/// The most that a mode can add to one side of a dim.
int64_t largest_amount(std::string_view mode, int64_t extent) {
  if (mode == "constant") return std::numeric_limits<int64_t>::max() - extent;
  if (mode == "reflect") return std::max<int64_t>(extent - 1, 0);
  if (mode == "replicate") return extent > 0 ? std::numeric_limits<int64_t>::max() - extent : 0;
  if (mode == "circular") return extent;
  fail("pad", "mode must be 'constant', 'reflect', 'replicate' or 'circular', not '{}'", mode);
}

}  // namespace

Tensor pad(const Tensor& input, const Ints& pad, std::string_view mode,
           const std::optional<Scalar>& value) {
  if (is_packed(input))
    return via_floats(input, [&](const Tensor& x) { return tilewise::pad(x, pad, mode, value); });
  largest_amount(mode, 0);
  if (pad.size() % 2 != 0 || std::ssize(pad) / 2 > input.ndim()) {
    fail("pad", "amounts {} must be (before, after) pairs for at most the {} dims of shape {}",
         text(pad), input.ndim(), text(input.shape()));
  }
  if (value && mode != "constant" && value->as<bool>()) {
    fail("pad", "mode '{}' takes no value", mode);
  }
  for (int64_t i = 0; i < std::ssize(pad); ++i) {
    const int64_t dim = -1 - i / 2;
    const int64_t extent = input.shape()[dim];
    if (pad[i] < -extent || pad[i] > largest_amount(mode, extent)) {
      fail("pad", "in mode '{}', an amount for dim {} of shape {} must be from {} to {}, not {}",
           mode, dim, text(input.shape()), -extent, largest_amount(mode, extent), pad[i]);
    }
  }
  checked_volume("pad", place(input.shape(), pad).sizes);
  if (mode == "circular" && std::ranges::any_of(pad, [](int64_t amount) { return amount < 0; })) {
    // PyTorch wraps round what is left after cropping.
    Ints crop = pad;
    Ints grow = pad;
    for (int64_t& amount : crop) amount = std::min<int64_t>(amount, 0);
    for (int64_t& amount : grow) amount = std::max<int64_t>(amount, 0);
    return tilewise::pad(tilewise::pad(input, crop), grow, mode);
  }
  return derived("pad", input, pad_op(input, pad, mode, value.value_or(0)),
                 [&] { return pad_rule(input.shape().sizes(), place(input.shape(), pad), mode); });
}

}  // namespace tilewise
