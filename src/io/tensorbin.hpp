#pragma once

#include <tilewise/tensor.hpp>

#include "io/atomic_file.hpp"

namespace tilewise::io {

/// The header of a `.tensorbin` file. Only the form of `tensor` is read.
std::string tensorbin_header(const Tensor& tensor);

/// Writes the bytes of `tensor`, with its padding, at `position` after the header.
void write_tensorbin_data(const AtomicFile& file, int64_t position, const Tensor& tensor);

}  // namespace tilewise::io
