// Running sums are kept in float64 or int64, so they do not drift.

#include "backends/cpu/rows/scan_kernels.hpp"

#include "backends/cpu/scratch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/rows/scan_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

/// As many sums as a float32 vector has lanes, and their loads and stores as elements of type `T`.
template <class T>
struct Sums {
  using Sum = std::conditional_t<std::is_integral_v<T>, T, double>;
  using D = hn::ScalableTag<Sum>;
  static constexpr int64_t half = float_lanes / 2;

  static HWY_INLINE Sums load(const std::byte* from, int64_t count) {
    if constexpr (sizeof(T) == 8) {
      if (count == float_lanes) return {load_vector(D(), from), load_vector(D(), from + 8 * half)};
      return {load_prefix(D(), from, 8 * std::min(count, half)),
              count > half ? load_prefix(D(), from + 8 * half, 8 * (count - half)) : hn::Zero(D())};
    } else {
      const FloatVec x = count == float_lanes ? load_floats<T>(Floats(), from)
                                              : load_floats<T>(Floats(), from, count);
      const hn::Half<Floats> halves;
      return {hn::PromoteTo(D(), hn::LowerHalf(halves, x)),
              hn::PromoteTo(D(), hn::UpperHalf(halves, x))};
    }
  }

  HWY_INLINE void store(std::byte* to, int64_t count) const {
    if constexpr (sizeof(T) == 8) {
      count >= half ? store_vector(D(), to, low) : store_prefix(D(), to, low, 8 * count);
      if (count == float_lanes) {
        store_vector(D(), to + 8 * half, high);
      } else if (count > half) {
        store_prefix(D(), to + 8 * half, high, 8 * (count - half));
      }
    } else {
      const hn::Half<Floats> halves;
      const FloatVec x =
          hn::Combine(Floats(), hn::DemoteTo(halves, high), hn::DemoteTo(halves, low));
      count == float_lanes ? store_floats<T>(Floats(), to, x)
                           : store_floats<T>(Floats(), to, x, count);
    }
  }

  hn::Vec<D> low;
  hn::Vec<D> high;
};

/// Lanes are rows. A few steps are taken for all rows before the next few, to follow memory.
template <class T>
void scan_rows(const Segments& rows, const std::byte* src, const Axis& from, std::byte* dst,
               const Axis& to) {
  using Carries = Sums<typename Sums<T>::Sum>;
  constexpr int64_t block = 8;
  constexpr int64_t size = sizeof(T);
  std::byte* const carries = scratch<Carries>(std::ssize(rows.all) * 8 * float_lanes);
  std::memset(carries, 0, rows.all.size() * 8 * float_lanes);
  for (int64_t first = 0; first < to.extent; first += block) {
    const int64_t count = std::min(block, to.extent - first);
    const std::byte* sources[block];
    std::byte* targets[block];
    for (int64_t i = 0; i < count; ++i) {
      sources[i] = src + from.offset(first + i) * size;
      targets[i] = dst + to.offset(first + i) * size;
    }
    const int64_t source_ahead = (from.offset(first + block) - from.offset(first)) * size;
    const int64_t target_ahead = (to.offset(first + block) - to.offset(first)) * size;
    for (std::byte* carry = carries; const Segment row : rows.all) {
      Carries total = Carries::load(carry, float_lanes);
      const auto steps = [&](int64_t lanes) TILEWISE_LAMBDA {
        for (int64_t i = 0; i < count; ++i) {
          __builtin_prefetch(sources[i] + row.at[0] + source_ahead);
          __builtin_prefetch(targets[i] + row.at[1] + target_ahead);
          const auto terms = Sums<T>::load(sources[i] + row.at[0], lanes);
          total = {total.low + terms.low, total.high + terms.high};
          Sums<T>{total.low, total.high}.store(targets[i] + row.at[1], lanes);
        }
      };
      row.lanes == float_lanes ? steps(float_lanes) : steps(row.lanes);
      total.store(carry, float_lanes);
      carry += 8 * float_lanes;
    }
  }
}

/// The running sum of the lanes: each adds the one 1, 2, then 4 places before it.
template <int Distance = 1, class D>
HWY_INLINE hn::Vec<D> running_sum(D d, hn::Vec<D> values) {
  constexpr int lanes = hn::MaxLanes(D());
  if constexpr (Distance >= lanes) {
    return values;
  } else {
    static constexpr auto earlier = [] {
      std::array<int64_t, lanes> indices{};
      for (int i = Distance; i < lanes; ++i) indices[i] = i - Distance;
      return indices;
    }();
    const auto shifted = hn::TableLookupLanes(values, hn::SetTableIndices(d, earlier.data()));
    return running_sum<2 * Distance>(
        d, hn::IfThenElse(hn::FirstN(d, Distance), values, values + shifted));
  }
}

/// Lanes are steps of a row.
template <class T, int Rows>
HWY_INLINE void scan_band(const Segment* rows, const std::byte* src, const Axis from,
                          std::byte* dst, const Axis to) {
  using D = typename Sums<T>::D;
  const D d;
  constexpr int64_t face = 16;
  constexpr int64_t size = sizeof(T);
  const auto last = hn::IndicesFromVec(d, hn::Set(hn::RebindToSigned<D>(), Sums<T>::half - 1));
  std::array<hn::Vec<D>, Rows> carries;
  carries.fill(hn::Zero(d));
  const auto step = [&](int64_t source, int64_t target, int64_t lanes) TILEWISE_LAMBDA {
    std::array<Sums<T>, Rows> sums;
    unrolled<Rows>([&](int r) TILEWISE_LAMBDA {
      __builtin_prefetch(src + rows[r + Rows].at[0] + source);
      __builtin_prefetch(dst + rows[r + Rows].at[1] + target);
      sums[r] = Sums<T>::load(src + rows[r].at[0] + source, lanes);
      sums[r].low = carries[r] + running_sum(d, sums[r].low);
      sums[r].high = hn::TableLookupLanes(sums[r].low, last) + running_sum(d, sums[r].high);
      carries[r] = hn::TableLookupLanes(sums[r].high, last);
    });
    unrolled<Rows>([&](int r)
                       TILEWISE_LAMBDA { sums[r].store(dst + rows[r].at[1] + target, lanes); });
  };
  for (int64_t first = 0; first < to.extent; first += face) {
    const int64_t source = from.offset(first) * size;
    const int64_t target = to.offset(first) * size;
    if (const int64_t left = to.extent - first; left >= face) {
      for (int64_t i = 0; i < face; i += float_lanes)
        step(source + i * size, target + i * size, float_lanes);
    } else {
      for (int64_t i = 0; i < left; i += float_lanes)
        step(source + i * size, target + i * size, std::min<int64_t>(float_lanes, left - i));
    }
  }
}

/// Rows that would leave many lanes empty. The processor overlaps one with the next.
template <class T, int Length = 1>
void scan_short_rows(const Segments& rows, const std::byte* src, std::byte* dst, int64_t length) {
  if constexpr (Length < 4) {
    if (length > Length) return scan_short_rows<T, Length + 1>(rows, src, dst, length);
  }
  using Sum = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
  for (const Segment row : rows.all) {
    Sum sum = 0;
    const auto step = [&](int64_t i) {
      sum += cast<Sum>(load<T>(src + row.at[0] + i * sizeof(T)));
      store(dst + row.at[1] + i * sizeof(T), cast<T>(sum));
    };
    unrolled<Length>(step);
    for (int64_t i = Length; Length == 4 && i < length; ++i) step(i);
  }
}

template <class T>
void scan_cells(const Segments& rows, const std::byte* src, const Axis& from, std::byte* dst,
                const Axis& to) {
  if (to.extent < (is_half<T> ? 10 : 16)) return scan_short_rows<T>(rows, src, dst, to.extent);
  const std::size_t count = rows.all.size();
  for (std::size_t first = 0; first < count;) {
    // The band, then the rows to fetch meanwhile.
    std::array<Segment, 2 * band_rows> near;
    for (std::size_t i = 0; i < near.size(); ++i)
      near[i] = rows.all[std::min(first + i, count - 1)];
    if (count - first >= band_rows) {
      scan_band<T, band_rows>(near.data(), src, from, dst, to);
      first += band_rows;
    } else {
      scan_band<T, 1>(near.data(), src, from, dst, to);
      ++first;
    }
  }
}

struct SelectScan {
  template <class T>
  static ScanKernel kernel(bool horizontal) {
    return horizontal ? scan_cells<T> : scan_rows<T>;
  }
};

}  // namespace

ScanKernel select_scan(DType dtype, bool horizontal) {
  if (dtype == float64) return SelectScan::kernel<double>(horizontal);
  if (itemsize(dtype) == 8) return SelectScan::kernel<int64_t>(horizontal);
  return select_by_float<SelectScan>(dtype, horizontal);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(select_scan);

ScanKernel scan_kernel(DType dtype, bool horizontal) {
  return HWY_DYNAMIC_DISPATCH(select_scan)(dtype, horizontal);
}

}  // namespace tilewise::cpu
#endif
