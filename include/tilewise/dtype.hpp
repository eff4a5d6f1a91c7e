#pragma once

#include <tilewise/half.hpp>

#include <array>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <tuple>
#include <type_traits>

namespace tilewise {

enum class DType : std::uint8_t {
  float32,
  float64,
  float16,
  bfloat16,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  bool_,
  /// TT-NN's block floats, in tiles only: 16 neighbours share an exponent, and each has a sign and
  /// 7 or 3 bits. Every value is also a bfloat16.
  bfloat8_b,
  bfloat4_b,
};
using enum DType;

/// The C++ type of each plain dtype's elements, in the order of `DType`.
using ElementTypes =
    std::tuple<float, double, Float16, BFloat16, std::int8_t, std::int16_t, std::int32_t,
               std::int64_t, std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, bool>;

inline constexpr int plain_dtype_count = std::tuple_size_v<ElementTypes>;
inline constexpr int dtype_count = plain_dtype_count + 2;

constexpr bool is_block_float(DType dtype) { return dtype > bool_; }

/// Calls `visitor.operator()<T>()` with the element type of a plain `dtype`.
template <int Index = 0, class Visitor>
constexpr decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  if constexpr (Index + 1 < plain_dtype_count) {
    if (static_cast<int>(dtype) != Index) return visit_dtype<Index + 1>(dtype, visitor);
  }
  return visitor.template operator()<std::tuple_element_t<Index, ElementTypes>>();
}

/// The dtype whose elements have type `T`.
template <class T, int Index = 0>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, std::tuple_element_t<Index, ElementTypes>>) {
    return static_cast<DType>(Index);
  } else {
    return dtype_of<T, Index + 1>();
  }
}

/// Bytes in one element. A block float counts as 1; `Tensor::nbytes` has the real size.
constexpr int itemsize(DType dtype) {
  return visit_dtype(dtype, []<class T>() { return static_cast<int>(sizeof(T)); });
}

constexpr bool is_floating_point(DType dtype) { return dtype <= bfloat16 || is_block_float(dtype); }
constexpr bool is_signed(DType dtype) { return dtype <= int64 || is_block_float(dtype); }
constexpr bool is_integer(DType dtype) { return !is_floating_point(dtype) && dtype != bool_; }

std::string_view name(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

/// The dtype of a result computed from both, by PyTorch's rules. Unsigned types that PyTorch does
/// not promote follow NumPy, but uint64 with a signed integer is a `TypeError`. With a plain float,
/// a block float counts as bfloat16.
DType promote_types(DType a, DType b);

}  // namespace tilewise
