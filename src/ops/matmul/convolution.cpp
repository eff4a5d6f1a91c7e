// A convolution is a product with the windows, which are gathered a few megabytes at a time, or a
// sum of shifted products. All of it is made of other ops, and so has their gradients.

#include <tilewise/ops.hpp>

#include "core/arithmetic.hpp"
#include "ops/block_floats.hpp"

namespace tilewise {
namespace {

using Pair = std::array<int64_t, 2>;

Pair pair_of(std::string_view op, std::string_view what, const Dims& given, int64_t least) {
  const Ints values = given.value_or(Ints{});
  if (values.empty() || values.size() > 2 || std::ranges::min(values) < least ||
      std::ranges::max(values) >> 31 != 0) {
    fail(op, "{} must be one or two numbers from {} to below 2^31, not {}", what, least,
         text(values));
  }
  return {values[0], values.back()};
}

struct Windows {
  Windows(std::string_view op, Pair image, const Dims& kernel, const Dims& dilation,
          const Dims& padding, const Dims& stride)
      : kernel(pair_of(op, "the kernel size", kernel, 1)),
        dilation(pair_of(op, "dilation", dilation, 1)),
        padding(pair_of(op, "padding", padding, 0)),
        stride(pair_of(op, "stride", stride, 1)) {
    for (const int i : {0, 1}) {
      const int64_t room =
          image[i] + 2 * this->padding[i] - (this->kernel[i] - 1) * this->dilation[i] - 1;
      if (room < 0)
        fail(op, "a dilated kernel of {}x{} does not fit a padded image of {}x{}", this->kernel[0],
             this->kernel[1], image[0], image[1]);
      count[i] = room / this->stride[i] + 1;
    }
  }

  int64_t elements() const { return kernel[0] * kernel[1]; }

  /// For each element of the kernel, a view of what it meets in rows `first` to `end` of windows.
  /// The height of `padded` is dim `dim`.
  Tensors taps(const Tensor& padded, int dim, int64_t first, int64_t end) const {
    Tensors views;
    std::vector<Index> key(dim + 2, Slice{});
    for (int64_t i = 0; i < kernel[0]; ++i) {
      for (int64_t j = 0; j < kernel[1]; ++j) {
        key[dim] = Slice{i * dilation[0] + first * stride[0],
                         i * dilation[0] + (end - 1) * stride[0] + 1, stride[0]};
        key[dim + 1] =
            Slice{j * dilation[1], j * dilation[1] + (count[1] - 1) * stride[1] + 1, stride[1]};
        views.push_back(padded[key]);
      }
    }
    return views;
  }

  /// Row-major. `channels_last` is for (N, height, width, C).
  Tensor padded(const Tensor& image, bool channels_last) const {
    Ints amounts{0, 0, padding[1], padding[1], padding[0], padding[0]};
    const Tensor plain = image.to(Layout::row_major());
    return padding == Pair{}
               ? plain
               : pad(plain, Ints(amounts.begin() + (channels_last ? 0 : 2), amounts.end()));
  }

  Pair kernel;
  Pair dilation;
  Pair padding;
  Pair stride;
  Pair count{};
};

void require_images(std::string_view op, const Tensor& input) {
  if (input.ndim() != 4)
    fail(op, "the input must be (N, C, height, width) or (C, height, width), not {}",
         text(input.shape()));
}

Tensor stacked(const Tensors& taps, int64_t dim) {
  return taps.size() == 1 ? unsqueeze(taps[0], dim) : stack(taps, dim);
}

Tensor joined(const Tensors& parts, int64_t dim) {
  return parts.size() == 1 ? parts[0] : cat(parts, dim);
}

/// The sums for `rows` rows of windows from `first`, with the channels where `image` has them.
/// `filters` is (groups, outputs of a group, elements of a window).
Tensor sums_of(const Tensor& image, const Tensor& filters, const Windows& windows, int64_t first,
               int64_t rows, bool channels_last) {
  const int64_t samples = image.shape()[0];
  const int64_t groups = filters.shape()[0];
  const int64_t outputs = groups * filters.shape()[1];
  const int64_t depth = filters.shape()[2];
  const int64_t places = rows * windows.count[1];
  if (!channels_last) {
    const Tensor taps = stacked(windows.taps(image, 2, first, first + rows), 2);
    return reshape(matmul(filters, reshape(taps, {samples, groups, depth, places})),
                   {samples, outputs, rows, windows.count[1]});
  }
  const Tensor by_group = unflatten(image, 3, {groups, image.shape()[3] / groups});
  const Tensor taps = stacked(windows.taps(by_group, 1, first, first + rows), 4);
  const Tensor sums = matmul(transpose(reshape(taps, {samples * places, groups, depth}), 0, 1),
                             transpose(filters, 1, 2));
  return reshape(transpose(sums, 0, 1), {samples, rows, windows.count[1], outputs});
}

/// The same with no windows and no padding, for a stride of 1: each element of the kernel
/// multiplies the image, and the products are shifted and added. `filters` is (groups, elements
/// times outputs, channels).
Tensor shifted_sums_of(const Tensor& image, const Tensor& filters, const Windows& windows,
                       int64_t first, int64_t rows, bool channels_last) {
  const Tensor planes = channels_last ? permute(image, {0, 3, 1, 2}) : image;
  const auto row_at = [&](int64_t padded_row) {
    return std::clamp<int64_t>(padded_row - windows.padding[0], 0, planes.shape()[2]);
  };
  const int64_t top = row_at(first);
  const Pair band{row_at(first + rows + (windows.kernel[0] - 1) * windows.dilation[0]) - top,
                  planes.shape()[3]};
  const int64_t samples = planes.shape()[0];
  const int64_t groups = filters.shape()[0];
  const int64_t outputs = filters.shape()[1] / windows.elements();
  const Tensor products =
      reshape(matmul(filters, reshape(narrow(planes, 2, top, band[0]),
                                      {samples, groups, filters.shape()[2], band[0] * band[1]})),
              {samples, groups, windows.elements(), outputs, band[0], band[1]});
  const Tensor sums =
      zeros({samples, groups, outputs, rows, windows.count[1]}, {image.dtype(), image.device()});
  for (int64_t i = 0; i < windows.elements(); ++i) {
    const Pair shift{i / windows.kernel[1] * windows.dilation[0] + first - top - windows.padding[0],
                     i % windows.kernel[1] * windows.dilation[1] - windows.padding[1]};
    Tensor to = sums;
    Tensor from = select(products, 2, i);
    for (const int axis : {0, 1}) {
      const int64_t start = std::clamp<int64_t>(-shift[axis], 0, sums.shape()[3 + axis]);
      const int64_t source = std::clamp<int64_t>(shift[axis], 0, band[axis]);
      const int64_t length = std::min(sums.shape()[3 + axis] - start, band[axis] - source);
      to = narrow(to, 3 + axis, start, length);
      from = narrow(from, 3 + axis, source, length);
    }
    to += from;
  }
  const Tensor result = flatten(sums, 1, 2);
  return channels_last ? permute(result, {0, 2, 3, 1}).contiguous() : result;
}

/// With few outputs, gathering the windows would take longer than the product.
bool has_few_outputs(const Windows& windows, const Shape& image, int64_t channels,
                     int64_t outputs) {
  const int64_t pixels = image[2] * image[3];
  return windows.stride == Pair{1, 1} && windows.elements() > 1 && outputs > 0 && outputs <= 32 &&
         2 * outputs <= channels && pixels >= 32 &&
         pixels / 2 / windows.count[0] < windows.count[1];
}

}  // namespace

Tensor conv2d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
              const Dims& stride, const Dims& padding, const Dims& dilation, int64_t groups) {
  constexpr std::string_view op = "conv2d";
  if (input.ndim() == 3)
    return squeeze(conv2d(unsqueeze(input, 0), weight, bias, stride, padding, dilation, groups), 0);
  require_images(op, input);
  if (weight.ndim() != 4 || groups <= 0 || weight.shape()[0] % groups != 0 ||
      input.shape()[1] % groups != 0 || weight.shape()[1] != input.shape()[1] / groups) {
    fail(op, "a weight of shape {} does not fit {} groups of an input of shape {}",
         text(weight.shape()), groups, text(input.shape()));
  }
  const int64_t outputs = weight.shape()[0];
  if (bias && bias->shape() != Shape{outputs})
    fail(op, "the bias must have shape [{}], not {}", outputs, text(bias->shape()));
  require_float(op, input.dtype());
  if (input.dtype() != weight.dtype() && !is_packed(input) && !is_packed(weight)) {
    fail<TypeError>(op, "the weight must be {} like the input, not {}", name(input.dtype()),
                    name(weight.dtype()));
  }
  const Windows windows(op, {input.shape()[2], input.shape()[3]},
                        {weight.shape()[2], weight.shape()[3]}, dilation, padding, stride);
  common_device(op, {input, weight, or_none(bias)});
  const bool came_channels_last = lowest_stride(input.view().axes[1]) == 1;
  const int64_t channels = weight.shape()[1];
  const bool shifts = has_few_outputs(windows, input.shape(), channels, outputs / groups);
  // Small images would make many small products, or runs of a few elements.
  const bool channels_last =
      came_channels_last ||
      (!shifts && windows.count[1] < 16 && windows.count[1] < std::max(channels, outputs / groups));
  // The bias is added before the result is rounded.
  const Options wide(compute_type(input.dtype()), Layout::row_major());
  Tensor image = (channels_last ? permute(input, {0, 2, 3, 1}) : input).to(wide);
  if (!shifts) image = windows.padded(image, channels_last);
  const int64_t depth = (shifts ? outputs / groups : channels) * windows.elements();
  const Tensor filters =
      shifts ? reshape(permute(unflatten(weight, 0, {groups, -1}), {0, 3, 4, 1, 2}).to(wide),
                       {groups, depth, channels})
             : reshape((channels_last ? permute(weight, {0, 2, 3, 1}) : weight).to(wide),
                       {groups, outputs / groups, depth});
  // A part is several whole samples, or some rows of one. Bands that are shifted overlap.
  const int64_t height = windows.count[0];
  const int64_t step =
      std::max<int64_t>(shifts ? 8 * windows.kernel[0] * windows.dilation[0] : 1,
                        std::max(mib * part_scale(input.device()), 512 * depth) /
                            std::max<int64_t>(1, groups * depth * windows.count[1]));
  const auto sums = shifts ? shifted_sums_of : sums_of;
  Tensors parts;
  for (const Tensor& samples : split(image, std::max<int64_t>(1, step / height), 0)) {
    Tensors bands;
    for (int64_t first = 0; first < height; first += step)
      bands.push_back(
          sums(samples, filters, windows, first, std::min(step, height - first), channels_last));
    parts.push_back(joined(bands, channels_last ? 1 : 2));
  }
  Tensor result = joined(parts, 0);
  if (bias) result += channels_last ? bias->to(wide) : reshape(bias->to(wide), {outputs, 1, 1});
  const Options wanted(promote_types(input.dtype(), weight.dtype()), input.layout());
  if (came_channels_last) return permute(result.to(wanted), {0, 3, 1, 2});
  return (channels_last ? permute(result, {0, 3, 1, 2}) : result).to(wanted).contiguous();
}

Tensor unfold(const Tensor& input, const Dims& kernel_size, const Dims& dilation,
              const Dims& padding, const Dims& stride) {
  if (input.ndim() == 3)
    return squeeze(unfold(unsqueeze(input, 0), kernel_size, dilation, padding, stride), 0);
  require_images("unfold", input);
  const Windows windows("unfold", {input.shape()[2], input.shape()[3]}, kernel_size, dilation,
                        padding, stride);
  const Tensor taps = stack(windows.taps(windows.padded(input, false), 2, 0, windows.count[0]), 2);
  return flatten(flatten(taps, 3), 1, 2).to({input.dtype(), input.layout()});
}

Tensor fold(const Tensor& input, const Dims& output_size, const Dims& kernel_size,
            const Dims& dilation, const Dims& padding, const Dims& stride) {
  if (input.ndim() == 2)
    return squeeze(fold(unsqueeze(input, 0), output_size, kernel_size, dilation, padding, stride),
                   0);
  const Pair size = pair_of("fold", "output_size", output_size, 1);
  const Windows windows("fold", size, kernel_size, dilation, padding, stride);
  const int64_t elements = windows.elements();
  if (input.ndim() != 3 || input.shape()[1] % elements != 0 ||
      input.shape()[2] != windows.count[0] * windows.count[1]) {
    fail("fold", "the input must be (N, C * {}, {}), not {}", elements,
         windows.count[0] * windows.count[1], text(input.shape()));
  }
  const Tensor columns =
      reshape(input.to(Layout::row_major()), {input.shape()[0], input.shape()[1] / elements,
                                              elements, windows.count[0], windows.count[1]});
  const Tensor sums = zeros({columns.shape()[0], columns.shape()[1],
                             size[0] + 2 * windows.padding[0], size[1] + 2 * windows.padding[1]},
                            {compute_type(input.dtype()), input.device()});
  for (int64_t i = 0; const Tensor& tap : windows.taps(sums, 2, 0, windows.count[0]))
    tap += select(columns, 2, i++);
  return narrow(narrow(sums, 2, windows.padding[0], size[0]), 3, windows.padding[1], size[1])
      .to({input.dtype(), input.layout()})
      .contiguous();
}

}  // namespace tilewise
