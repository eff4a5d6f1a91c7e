#pragma once

#include <tilewise/distributed/sharding.hpp>
#include <tilewise/tensor.hpp>

namespace tilewise::distributed {

std::string_view name(ReduceOp op);

/// Combines `terms` from first to last, and rounds once. All have the shape and the plain dtype of
/// `result`, which may be one of them.
void fold(const Tensor& result, const Tensors& terms, ReduceOp op);

}  // namespace tilewise::distributed
