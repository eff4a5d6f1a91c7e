#pragma once

// Sliding windows over (N, C, height, width) or (C, height, width). Each setting is one number, or
// one for the height and one for the width.

#include <tilewise/value.hpp>

namespace tilewise {

/// Cross-correlates with `weight` (out, C / `groups`, height, width), after padding with zeros. A
/// channels-last input gives a channels-last result.
/// @python function
Tensor conv2d(const Tensor& input, const Tensor& weight, const OptionalTensor& bias = std::nullopt,
              const Dims& stride = 1, const Dims& padding = 0, const Dims& dilation = 1,
              int64_t groups = 1);

/// Each window as a column: (N, C * kernel elements, windows).
/// @python function
Tensor unfold(const Tensor& input, const Dims& kernel_size, const Dims& dilation = 1,
              const Dims& padding = 0, const Dims& stride = 1);

/// Adds each column of `unfold` back at its place in an image of `output_size`.
/// @python function
Tensor fold(const Tensor& input, const Dims& output_size, const Dims& kernel_size,
            const Dims& dilation = 1, const Dims& padding = 0, const Dims& stride = 1);

}  // namespace tilewise
