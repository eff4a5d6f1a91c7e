#pragma once

// Which cache lines a view touches. Offsets are in bytes, and each stands for the line it is in.

#include <tilewise/dtype.hpp>
#include <tilewise/view.hpp>

#include <vector>

namespace tilewise::cpu {

/// Whether a view's runs start on cache lines, given that its offset 0 does.
bool is_line_aligned(const View& view, DType dtype);

/// Every line that holds elements, in the order of memory.
std::vector<int64_t> cache_lines(const View& view, DType dtype);

}  // namespace tilewise::cpu
