#pragma once

// Loads and stores of a thread's elements. A dtype is a run-time value: the branch is the same for
// all threads and serves eight elements, and one kernel then stands for all combinations.

#include <tilewise/primitives.hpp>

#include "backends/cuda/launch.cuh"
#include "backends/cuda/walk.hpp"
#include "core/cast.hpp"

namespace tilewise::cuda {

__device__ inline uint32_t thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int64_t wide_thread_number() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

/// Aligned so that it moves 16 bytes at a time.
template <class T, int Count = lane_count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Lanes {
  __device__ T& operator[](int i) { return values[i]; }
  __device__ const T& operator[](int i) const { return values[i]; }

  T values[Count];
};

/// `value(lane)` in each lane.
template <class Formula>
__device__ Lanes<float> lanes_of(const Formula& value) {
  Lanes<float> values;
#pragma unroll
  for (int i = 0; i < lane_count; ++i) values[i] = value(i);
  return values;
}

/// Up to `lane_count` evenly spaced elements. Without `data`, the operand is absent.
struct Span {
  std::byte* data;
  int64_t offset;
  int64_t stride;
  int count;
  DType dtype;

  template <class T>
  __device__ T* first() const {
    return reinterpret_cast<T*>(data) + offset;
  }
  template <class T>
  __device__ bool is_vector() const {
    return stride == 1 && count == lane_count &&
           reinterpret_cast<std::uintptr_t>(first<T>()) % alignof(Lanes<T>) == 0;
  }
};

/// Any byte may stand in a bool's memory.
template <class T>
using Raw = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

/// Lanes past the end repeat the first.
template <class Stored, class T = Stored>
__device__ Lanes<T> read_as(const Span& span) {
  const Raw<Stored>* const from = span.first<Raw<Stored>>();
  Lanes<Raw<Stored>> raw;
  if (span.is_vector<Raw<Stored>>()) {
    raw = *reinterpret_cast<const Lanes<Raw<Stored>>*>(from);
  } else {
#pragma unroll
    for (int i = 0; i < lane_count; ++i) raw[i] = from[i < span.count ? i * span.stride : 0];
  }
  Lanes<T> values;
#pragma unroll
  for (int i = 0; i < lane_count; ++i) values[i] = cast<T>(cast<Stored>(raw[i]));
  return values;
}

template <class Stored, class T>
__device__ void write_as(const Span& span, const Lanes<T>& values) {
  Lanes<Stored> raw;
#pragma unroll
  for (int i = 0; i < lane_count; ++i) raw[i] = cast<Stored>(values[i]);
  Stored* const to = span.first<Stored>();
  if (span.is_vector<Stored>()) {
    *reinterpret_cast<Lanes<Stored>*>(to) = raw;
    return;
  }
#pragma unroll
  for (int i = 0; i < lane_count; ++i) {
    if (i < span.count) to[i * span.stride] = raw[i];
  }
}

/// `visit_dtype` over what is read and written as `T`. Only narrow floats are as `float`.
template <class T, class Visitor>
__device__ void visit_stored(DType dtype, const Visitor& visitor) {
  if constexpr (!std::is_same_v<T, float>) {
    visit_dtype(dtype, visitor);
  } else if (dtype == float32) {
    visitor.template operator()<float>();
  } else if (dtype == bfloat16) {
    visitor.template operator()<BFloat16>();
  } else {
    visitor.template operator()<Float16>();
  }
}

template <class T = float>
__device__ Lanes<T> read(const Span& span, T if_absent = 0) {
  Lanes<T> values;
  if (span.data != nullptr) {
    visit_stored<T>(span.dtype, [&]<class Stored>() { values = read_as<Stored, T>(span); });
  } else {
#pragma unroll
    for (int i = 0; i < lane_count; ++i) values[i] = if_absent;
  }
  return values;
}

template <class T>
__device__ void write(const Span& span, const Lanes<T>& values) {
  if (span.data == nullptr) return;
  visit_stored<T>(span.dtype, [&]<class Stored>() { write_as<Stored>(span, values); });
}

template <class T>
__device__ void write_one(const Span& span, T value) {
  if (span.data == nullptr) return;
  visit_stored<T>(span.dtype, [&]<class Stored>() { *span.first<Stored>() = cast<Stored>(value); });
}

/// The memory and the dtypes of a kernel's operands.
template <int N>
struct Buffers {
  /// A null operand is absent.
  explicit Buffers(std::span<const primitives::Operand* const> operands) {
    for (std::size_t k = 0; k < operands.size(); ++k) {
      if (operands[k] == nullptr) continue;
      data[k] = operands[k]->storage->data();
      dtypes[k] = operands[k]->dtype;
    }
  }

  template <class Walked>
  __device__ Span at(int k, const Walked& walk, uint32_t unit, int64_t base = 0) const {
    return {data[k], base + walk.offset(k, unit), walk.lane_stride(k), walk.lanes(unit), dtypes[k]};
  }

  std::byte* data[N]{};
  DType dtypes[N]{};
};

/// An absent operand, which is never the first, has a view with no strides.
inline JointViews views_of(std::span<const primitives::Operand* const> operands) {
  JointViews views;
  for (const primitives::Operand* operand : operands)
    views.push_back(operand != nullptr ? operand->view : repeated_view({}, views[0].extents()));
  return views;
}

/// Launches `kernel(walk, buffers, arguments...)` with a thread for each unit of the operands.
template <int N, class... Parameters>
void launch_over(const std::array<const primitives::Operand*, std::size_t{N}>& operands, Unit unit,
                 void (*kernel)(Walk<N>, Buffers<N>, Parameters...),
                 const std::type_identity_t<Parameters>&... arguments) {
  for_each_part(views_of(operands), unit, Walk<N>::most_dims, [&](const JointViews& part) {
    const Walk<N> walk(part, unit);
    launch(Grid::covering(operands[0]->device(), walk.count()), kernel, walk, Buffers<N>(operands),
           arguments...);
  });
}

/// Calls `visitor.operator()<Word>()` with a type of `bytes`, which is 1, 2, 4 or 8.
template <class Visitor>
void visit_word(int bytes, const Visitor& visitor) {
  if (bytes == 1) visitor.template operator()<std::uint8_t>();
  if (bytes == 2) visitor.template operator()<std::uint16_t>();
  if (bytes == 4) visitor.template operator()<std::uint32_t>();
  if (bytes == 8) visitor.template operator()<std::uint64_t>();
}

}  // namespace tilewise::cuda
