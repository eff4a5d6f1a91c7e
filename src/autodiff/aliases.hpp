#pragma once

// Gradients between a view and its base once either has been written to. The op that made the view
// is no longer at hand, so they go by where the elements lie.

#include "autodiff/node.hpp"

namespace tilewise::autodiff {

/// The node of `view` as a part of `base`.
std::shared_ptr<Node> node_of_part(const Tensor& view, const Tensor& base);

/// The node of `base` after the result of `written` has gone into its `view`.
std::shared_ptr<Node> node_after_write(const Tensor& base, const Tensor& view,
                                       std::shared_ptr<Node> written);

}  // namespace tilewise::autodiff
