#pragma once

#include "backends/cpu/overrides.hpp"
#include "backends/cpu/rows/gradient_kernels.hpp"
#include "layout/algebra.hpp"

#include <cstring>

namespace tilewise::cpu {

/// The memory of `SpanSums`, which starts at zero.
class SpanTotals {
 public:
  SpanTotals(int64_t spans, int64_t entries)
      : spans_(spans), entries_(entries), storage_(spans * 2 * entries * 4) {
    std::memset(storage_.data(), 0, storage_.size());
  }

  SpanSums sums() const { return {storage_.data(), entries_ * 4}; }

  /// Sets `out`, which is row-major, to one table's sum over the spans.
  void write(int table, const OptionalTensor& out) const {
    if (!out) return;
    const Operand totals(*out,
                         {.base = out->view().base, .axes = {Axis{}, Axis::plain(entries_, 1)}});
    const View all{.base = table * entries_,
                   .axes = {Axis::plain(spans_, 2 * entries_), Axis::plain(entries_, 1)}};
    cpu::reduce(&totals, nullptr, {storage_, float32, all}, {.dims = 1});
  }

 private:
  int64_t spans_;
  int64_t entries_;
  Storage storage_;
};

}  // namespace tilewise::cpu
