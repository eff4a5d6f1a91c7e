#pragma once

#include "backends/cpu/copy/step.hpp"
#include "layout/boxes.hpp"

#include <optional>

namespace tilewise::cpu {

/// The elements that are contiguous on both sides of a box of `cut_into_boxes({dst, src})`.
int64_t run_length(const JointViews& box);

/// Chooses the kernel for a box that fits a cache. A cast goes run by run, however short they are.
Step choose_step(const JointViews& box, DType to, DType from, Stores stores);

/// One step for two boxes whose runs together fill rows of faces, as when the source starts inside
/// one.
std::optional<Step> splice_step(const JointViews& first, const JointViews& second, DType dtype);

}  // namespace tilewise::cpu
