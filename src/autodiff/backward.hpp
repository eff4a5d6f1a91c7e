#pragma once

#include "autodiff/node.hpp"

namespace tilewise::autodiff {

using OnComplete = std::function<void(const Node&)>;

/// `output.backward()`, which calls `on_complete` for each node as soon as its `grad` has all that
/// this pass adds to it.
void backward(const Tensor& output, const OnComplete& on_complete);

}  // namespace tilewise::autodiff
