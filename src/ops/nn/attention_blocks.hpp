#pragma once

// The defaults of attention. They take a few queries at a time, so that the scores stay linear in
// the length.

#include <tilewise/fused_ops.hpp>

namespace tilewise {

void attend_in_blocks(const fused::Attention& call);
void attend_backward_in_blocks(const fused::Attention& call,
                               const fused::AttentionGradients& grads);

}  // namespace tilewise
