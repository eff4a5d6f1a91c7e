#pragma once

// Ways to hand views and values to the copy primitive.

#include <tilewise/primitives.hpp>

#include "core/element.hpp"

namespace tilewise {

using primitives::Operand;

inline void transfer(const Operand& dst, const Operand& src) {
  const primitives::Transfer one{.dst = dst, .src = src};
  primitives::copy({&one, 1});
}

/// One value, to be copied from.
class Constant {
 public:
  Constant(std::string_view op, const Scalar& value, DType dtype)
      : element_(encode(op, value, dtype)),
        dtype_(is_block_float(dtype) ? float32 : dtype),
        storage_(&element_, sizeof(element_), Access::read_only, nullptr) {}

  /// The value, repeated to the extents of `view`.
  Operand like(View view) const;

 private:
  Element element_;
  DType dtype_;
  Storage storage_;
};

/// Collects independent transfers, so that they share threads and cache lines, in bounded memory.
class TransferBatch {
 public:
  void add(const Operand& dst, const Operand& src);
  /// Runs what has been added.
  void flush();

 private:
  std::vector<primitives::Transfer> transfers_;
};

/// Adds the transfers that fill all of `outer` but the box of `extents` at `start`.
void fill_around(TransferBatch& batch, Operand outer, const Ints& start, const Ints& extents,
                 const Constant& value);

}  // namespace tilewise
