// Loads, stores and sums along a panel's rows. Compiled once for each instruction set.

#if defined(TILEWISE_ROW_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_ROW_INL
#undef TILEWISE_ROW_INL
#else
#define TILEWISE_ROW_INL
#endif

#include "backends/cpu/math-inl.hpp"
#include "backends/cpu/rows/row_plan.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

/// The lanes of a vector that hold elements: all of them, or the first `count`.
template <bool Full>
struct Lanes {
  int64_t count;

  template <class T>
  HWY_INLINE FloatVec load(const std::byte* from) const {
    if constexpr (Full) return load_floats<T>(Floats(), from);
    return load_floats<T>(Floats(), from, count);
  }
  template <class T>
  HWY_INLINE void store(std::byte* to, FloatVec values) const {
    if constexpr (Full) {
      store_floats<T>(Floats(), to, values);
    } else {
      store_floats<T>(Floats(), to, values, count);
    }
  }
  /// The other lanes get `identity` by selection, since 0 times NaN is NaN.
  HWY_INLINE FloatVec keep(FloatVec values, float identity) const {
    if constexpr (Full) return values;
    return hn::IfThenElse(hn::FirstN(Floats(), count), values, splat(identity));
  }
};

/// Calls `visit(cell, lanes, index, parity)` for each cell of a row. `parity` is a constant that
/// alternates, so that a visitor can keep two sums in flight.
template <bool Horizontal, class Visit>
HWY_INLINE void for_each_cell(const Segments& cells, const Segment& row, const Visit& visit) {
  const Segment* const all = cells.all.data();
  const std::size_t count = cells.all.size();
  const int64_t row_lanes = row.lanes;
  std::size_t full = cells.full_count;
  if (!Horizontal && row_lanes < float_lanes) full = 0;
  std::size_t i = 0;
  for (; i + 2 <= full; i += 2) {
    visit(all[i], Lanes<true>(), i, std::integral_constant<int, 0>());
    visit(all[i + 1], Lanes<true>(), i + 1, std::integral_constant<int, 1>());
  }
  if (i < full) {
    visit(all[i], Lanes<true>(), i, std::integral_constant<int, 0>());
    ++i;
  }
  for (; i < count; ++i) {
    visit(all[i], Lanes<false>{Horizontal ? all[i].lanes : row_lanes}, i,
          std::integral_constant<int, 1>());
  }
}

/// A row's sum, in each of its lanes.
template <bool Horizontal>
HWY_INLINE FloatVec row_sum(const FloatVec (&parts)[2]) {
  const FloatVec sum = parts[0] + parts[1];
  if constexpr (Horizontal) return hn::SumOfLanes(Floats(), sum);
  return sum;
}

/// A row's maximum. NaN may be lost.
template <bool Horizontal>
HWY_INLINE FloatVec row_max(const FloatVec (&parts)[2]) {
  const FloatVec largest = hn::Max(parts[0], parts[1]);
  if constexpr (Horizontal) return hn::MaxOfLanes(Floats(), largest);
  return largest;
}

/// `Kernel::run<T, Horizontal>` for a narrow float dtype.
template <class Kernel>
struct SelectRowKernel {
  template <class T>
  static auto kernel(bool horizontal) {
    if (horizontal) return &Kernel::template run<T, true>;
    return &Kernel::template run<T, false>;
  }
};

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
