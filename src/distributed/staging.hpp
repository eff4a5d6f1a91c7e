#pragma once

// Collectives on tensors.

#include <tilewise/distributed/sharding.hpp>
#include <tilewise/tensor.hpp>

#include "distributed/joint_call.hpp"

namespace tilewise::distributed {

/// A `collective` whose `work` gets `input` as it travels: on the host, with no history, and as
/// `plain` if it is block floats. The result goes back to the input's dtype and device.
Tensor staged_collective(
    std::string_view op, const Tensor& input, DType plain, const std::function<Terms()>& check,
    const std::function<Tensor(const Tensor& values, const Ints& sizes)>& work);

/// The dtype and the shape, for `Terms`. A `*` stands for the size of `free_dim`.
std::string described(const Tensor& tensor, Placement free_dim = std::nullopt);

}  // namespace tilewise::distributed
