#pragma once

// The loops that the interpreter runs an instruction with.

#include <tilewise/program.hpp>

namespace tilewise::cpu {

using std::int64_t;

/// Consecutive elements, or one element that stands for all.
struct Slot {
  std::byte* data = nullptr;
  DType dtype = float32;
  bool is_single = false;
  /// In bytes, if there are several rows.
  std::int32_t row_stride = 0;

  /// From element `index` of a row on.
  Slot from(int64_t index, int64_t row = 0) const {
    return {data + row * row_stride + (is_single ? 0 : index * itemsize(dtype)), dtype, is_single,
            row_stride};
  }
};

/// Kernels take a multiple of this many elements.
inline constexpr int64_t map_granule = 64;

/// Whether an opcode's vector form gives 0 or 1: a comparison, or logic on what is not 0.
constexpr bool gives_mask(Opcode op) {
  using enum Opcode;
  return is_comparison(op) || op == bitwise_not || (op >= bitwise_and && op <= bitwise_xor);
}

/// Whether an opcode's vector form also reads and writes bools.
constexpr bool handles_bools(Opcode op) { return gives_mask(op) || op == Opcode::where; }

/// Reads and writes float32, bfloat16 or float16, and computes in float32. A single input is
/// float32 or bool. With `streams`, the output is aligned to a cache line and bypasses the caches.
using FloatKernel = void (*)(const Slot& out, const Slot* inputs, int64_t count, bool streams);
/// Null if the opcode has no vector form.
FloatKernel float_kernel(Opcode opcode);

/// A loop over `scalar::apply`.
using TypedKernel = void (*)(std::byte* out, const std::byte* first, const std::byte* second,
                             const std::byte* third, int64_t count);
TypedKernel typed_kernel(Opcode opcode, DType compute);

}  // namespace tilewise::cpu
