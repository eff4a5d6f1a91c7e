#include <tilewise/dtype.hpp>

#include "core/check.hpp"

namespace tilewise {

std::string_view name(DType dtype) {
  static constexpr std::array<std::string_view, dtype_count> names{
      "float32", "float64", "float16", "bfloat16", "int8", "int16",     "int32",    "int64",
      "uint8",   "uint16",  "uint32",  "uint64",   "bool", "bfloat8_b", "bfloat4_b"};
  return names[static_cast<int>(dtype)];
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name(dtype); }

DType promote_types(DType a, DType b) {
  if (a == b || b == bool_) return a;
  if (a == bool_) return b;
  if (is_floating_point(a) != is_floating_point(b)) return is_floating_point(a) ? a : b;
  if (is_block_float(a) && is_block_float(b)) return bfloat8_b;
  if (is_block_float(a) || is_block_float(b))
    return promote_types(is_block_float(a) ? b : a, bfloat16);
  if (itemsize(a) < itemsize(b)) std::swap(a, b);
  if (is_floating_point(a)) return itemsize(a) == itemsize(b) ? float32 : a;
  if (!is_signed(b) && (!is_signed(a) || itemsize(a) > itemsize(b))) return a;
  if (is_signed(a) && is_signed(b)) return a;
  // One is signed, and too narrow for the other's values.
  if (itemsize(a) == 8) {
    fail<TypeError>("promote_types", "no dtype holds both {} and {}", name(a), name(b));
  }
  return std::array{int16, int32, int64}[itemsize(a) / 2];
}

}  // namespace tilewise
