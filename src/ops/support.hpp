#pragma once

// What every op includes, and the rules for devices.

#include <tilewise/primitives.hpp>

#include "autodiff/recorder.hpp"
#include "core/check.hpp"
#include "core/element.hpp"
#include "dispatch/op.hpp"
#include "layout/algebra.hpp"
#include "ops/outputs.hpp"
#include "ops/transfers.hpp"
#include "ops/writes.hpp"

namespace tilewise {

/// The device that the tensors among `values` are on. As in PyTorch, one of rank 0 on the host goes
/// with any.
Device common_device(std::string_view op, std::span<const Value> values);
inline Device common_device(std::string_view op, std::initializer_list<Value> values) {
  return common_device(op, std::span(values.begin(), values.size()));
}

/// `tensor.to(options)` for indices and the like, which may come from the host but from no other
/// device.
Tensor brought(std::string_view op, const Tensor& tensor, const Options& options);

/// Work is cut into parts for the host's caches. On an accelerator they are this many times larger.
inline int64_t part_scale(Device device) { return device.is_host() ? 1 : 128; }

}  // namespace tilewise
