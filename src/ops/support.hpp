#pragma once

// What the ops share: making outputs, checking writes, and handing views to the copy primitive.

#include <tilewise/primitives.hpp>

#include "autodiff/recorder.hpp"
#include "core/check.hpp"
#include "core/element.hpp"
#include "dispatch/op.hpp"
#include "layout/algebra.hpp"

namespace tilewise {

using primitives::Operand;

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

/// A dense tensor that is not initialised, but for padding other than 0.
Tensor new_tensor(std::string_view op, const Ints& sizes, DType dtype, Layout layout, Device device,
                  const Padding& padding = {});

/// `new_tensor` with the dtype, layout and device of `like`.
inline Tensor new_like(std::string_view op, const Tensor& like, const Ints& sizes) {
  return new_tensor(op, sizes, like.dtype(), like.layout(), like.device());
}

/// A new tensor of the shape and layout of `like`, with its dims in the same order in memory.
Tensor new_ordered_like(std::string_view op, const Tensor& like, DType dtype);

/// Writes a dense tensor's pad value into its memory.
void write_padding(const Tensor& dense);

/// The write itself comes after `will_write` on the storage.
void require_writable(std::string_view op, const Tensor& tensor);

/// Whether the ranges of memory that the two span meet.
bool may_overlap(const Tensor& a, const Tensor& b);

/// `src` repeated to the sizes that it is written to. As in NumPy, it may have more leading 1s.
View broadcast_source(std::string_view op, const Tensor& src, const Ints& sizes);

/// Whether each index has the same bytes in both.
inline bool is_same_elements(const Operand& a, const Operand& b) {
  return a.device() == b.device() && a.base() == b.base() && a.dtype == b.dtype &&
         a.view.axes == b.view.axes;
}

/// `input`, or a copy of it if a write to `output` could change it. Broadcast dims stay broadcast.
Tensor apart_from(const Tensor& output, const Tensor& input);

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
