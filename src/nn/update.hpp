#pragma once

#include <tilewise/fused_ops.hpp>

namespace tilewise::optim {

/// The caller has checked that the tensors are writable, and of one shape.
void apply(const fused::Update& update);

}  // namespace tilewise::optim
