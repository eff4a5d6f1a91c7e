#pragma once

// The data movement of the collectives, for use inside `collective`. Tensors are any views of plain
// dtypes on the host. They travel in parts that stay in the cache, as logical values in row-major
// order, so the two ends need not have the same layout.

#include <tilewise/distributed/sharding.hpp>
#include <tilewise/tensor.hpp>

namespace tilewise::distributed {

/// Sends `outgoing[i]` to process `i`, and fills `incoming[i]` from it.
void exchange_and_place(const Tensors& outgoing, const Tensors& incoming);

/// Sends `outgoing[i]` to process `i`, and folds what all processes send here into `result`.
void exchange_and_fold(const Tensors& outgoing, const Tensor& result, ReduceOp op);

/// Folds all processes' `input` into `result`, which may be the same tensor.
void fold_everywhere(const Tensor& input, const Tensor& result, ReduceOp op);

/// Fills `result` with the `input` of process `src`.
void spread(const Tensor& input, const Tensor& result, int64_t src);

}  // namespace tilewise::distributed
