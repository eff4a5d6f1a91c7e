#pragma once

#include "backends/cuda/overrides.hpp"
#include "layout/algebra.hpp"

namespace tilewise::cuda {

/// Memory for the parts of one op. It may be freed before they have run, as the pool is ordered by
/// the stream.
class Scratch {
 public:
  /// Row-major, and not initialised.
  Scratch(const Ints& extents, DType dtype, Device device)
      : storage_(dense_view(extents).volume() * itemsize(dtype), device),
        operand_(storage_, dtype, dense_view(extents)) {}
  /// A row-major copy.
  Scratch(const Operand& values, DType dtype)
      : Scratch(values.view.extents(), dtype, values.device()) {
    copy_one(operand_, values);
  }

  const Operand& operator*() const { return operand_; }
  const Operand* operator->() const { return &operand_; }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(storage_.data());
  }

 private:
  Storage storage_;
  Operand operand_;
};

inline const Operand* or_null(const std::optional<Operand>& operand) {
  return operand ? &*operand : nullptr;
}

/// The same elements, repeated to `extents`.
inline Operand spread(Operand operand, const Ints& extents) {
  operand.view = repeated_view(operand.view, extents);
  return operand;
}

}  // namespace tilewise::cuda
