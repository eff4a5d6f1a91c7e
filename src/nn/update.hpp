#pragma once

#include <tilewise/fused_ops.hpp>
#include <tilewise/optim.hpp>

namespace tilewise::optim {

void check(std::string_view op, const Settings& settings);

/// Takes step number `step` on the tensors of `update`, which are writable and of one shape.
/// `had_first` is false while SGD's momentum buffer is new.
void apply(fused::Update update, Optimizer::Algorithm algorithm, const Settings& settings,
           int64_t step, bool had_first);

}  // namespace tilewise::optim
