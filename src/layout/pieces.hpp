#pragma once

// Index maps that are not one view, as a few views.

#include <tilewise/view.hpp>

#include <functional>

namespace tilewise {

/// Calls `visit(piece, position)` for the at most `2 * rank` boxes of `view` that make up the
/// elements from `begin` to `end` in row-major order. `position` is that of a box's first element.
void for_each_flat_piece(const View& view, int64_t begin, int64_t end,
                         const std::function<void(const View&, int64_t)>& visit);

/// Splits `dim` into an outer axis and an inner one of `inner` indices. Where that is no single
/// view, it is up to 32: `visit(piece, first, step)` gets the outer indices `first`, `first + step`
/// and so on.
void for_each_split_piece(const View& view, int dim, int64_t inner,
                          const std::function<void(const View&, int64_t, int64_t)>& visit);

}  // namespace tilewise
