#pragma once

#include "backends/cpu/copy/step.hpp"
#include "layout/boxes.hpp"

namespace tilewise::cpu {

/// The elements that are contiguous on both sides of a box of `cut_into_boxes({dst, src})`.
int64_t run_length(const JointViews& box);

/// Chooses the kernel for a box that fits a cache. A cast goes run by run, however short they are.
Step choose_step(const JointViews& box, DType to, DType from, Stores stores);

}  // namespace tilewise::cpu
