#pragma once

#include <tilewise/tensor.hpp>

namespace tilewise {

inline Options with_dtype(Options options, DType dtype) {
  options.dtype = dtype;
  return options;
}

/// `options`, with whatever they leave open taken from `tensor`.
inline Options like(const Tensor& tensor, const Options& options) {
  const bool unpacks = is_block_float(tensor.dtype()) && options.layout == Layout::row_major();
  const DType dtype = options.dtype.value_or(unpacks ? bfloat16 : tensor.dtype());
  return {dtype,
          options.layout.value_or(is_block_float(dtype) && !tensor.layout().is_tiled()
                                      ? Layout::tile()
                                      : tensor.layout()),
          options.device.value_or(tensor.device())};
}

}  // namespace tilewise
