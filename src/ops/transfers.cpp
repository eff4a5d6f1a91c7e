#include "ops/transfers.hpp"

namespace tilewise {

Operand Constant::like(View view) const {
  view.base = 0;
  for (Axis& axis : view.axes) axis = Axis::plain(axis.extent, 0);
  return {storage_, dtype_, view};
}

void TransferBatch::add(const Operand& dst, const Operand& src) {
  constexpr std::size_t capacity = 64;
  if (dst.view.volume() == 0) return;
  if (transfers_.size() == capacity) flush();
  transfers_.reserve(capacity);
  transfers_.push_back({.dst = dst, .src = src});
}

void TransferBatch::flush() {
  if (!transfers_.empty()) primitives::copy(transfers_);
  transfers_.clear();
}

void fill_around(TransferBatch& batch, Operand outer, const Ints& start, const Ints& extents,
                 const Constant& value) {
  for (int dim = 0; dim < outer.view.rank(); ++dim) {
    const int64_t end = start[dim] + extents[dim];
    for (const auto& [first, count] :
         {std::pair(int64_t{0}, start[dim]), std::pair(end, outer.view.axes[dim].extent - end)}) {
      Operand strip = outer;
      strip.view.slice(dim, first, count);
      batch.add(strip, value.like(strip.view));
    }
    outer.view.slice(dim, start[dim], extents[dim]);
  }
}

}  // namespace tilewise
