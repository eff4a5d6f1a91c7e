#pragma once

// Temporaries, for elements that ATen cannot take where they are or as they are.

#include "backends/cpu/overrides.hpp"
#include "backends/torch/handle.hpp"

namespace tilewise::aten {

/// An operand, and its memory if that is a temporary.
class Staged {
 public:
  explicit Staged(const Operand& borrowed) : operand_(borrowed) {}

  /// Not initialised. It has the extents of `like`, and its dims in the same order in memory.
  static Staged empty(const View& like, DType dtype);
  /// The element at `value`, which it borrows, repeated to `extents`.
  static Staged repeated(const void* value, DType dtype, const Ints& extents);
  /// `src` itself if it has `dtype` and ATen can view it, else a copy that is so.
  static Staged viewable(const Operand& src, DType dtype);

  const Operand& operator*() const { return operand_; }

 private:
  Staged(std::unique_ptr<Storage> storage, DType dtype, const View& view)
      : storage_(std::move(storage)), operand_(*storage_, dtype, view) {}

  std::unique_ptr<Storage> storage_;
  Operand operand_;
};

/// Calls `fill` with `dst` itself if it has `dtype` and ATen can view it, else with a temporary
/// that is so, which is then cast to `dst`.
void fill_as(const Operand& dst, DType dtype, const auto& fill) {
  if (dst.dtype == dtype && can_view(dst)) {
    fill(dst);
    return;
  }
  const Staged result = Staged::empty(dst.view, dtype);
  fill(*result);
  cpu::copy_one(dst, *result);
}

inline int64_t bytes_of(const Operand& operand) {
  return operand.view.volume() * itemsize(operand.dtype);
}

}  // namespace tilewise::aten
