// Running sums are kept in float64 or int64, so they do not drift.

#include "backends/cpu/rows/scan_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/rows/scan_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

/// Loads and stores elements of type `T` as vectors of sums.
template <class T>
struct Wide {
  using Sum = std::conditional_t<std::is_integral_v<T>, T, double>;
  using D = hn::ScalableTag<Sum>;
  using V = hn::Vec<D>;
  using Narrow = hn::Rebind<float, D>;
  static constexpr int lanes = max_lanes<Sum>;

  static HWY_INLINE V load(const std::byte* from, int64_t count) {
    if constexpr (sizeof(T) == 8) {
      return count == lanes ? load_vector(D(), from) : load_prefix(D(), from, 8 * count);
    } else {
      return hn::PromoteTo(D(), count == lanes ? load_floats<T>(Narrow(), from)
                                               : load_floats<T>(Narrow(), from, count));
    }
  }

  static HWY_INLINE void store(std::byte* to, V sums, int64_t count) {
    if constexpr (sizeof(T) == 8) {
      count == lanes ? store_vector(D(), to, sums) : store_prefix(D(), to, sums, 8 * count);
    } else {
      const auto narrow = hn::DemoteTo(Narrow(), sums);
      count == lanes ? store_floats<T>(Narrow(), to, narrow)
                     : store_floats<T>(Narrow(), to, narrow, count);
    }
  }
};

/// Lanes are rows. A few steps are taken for all rows before the next few, to follow memory.
template <class T>
void scan_rows(const Segments& rows, const std::byte* src, const Axis& from, std::byte* dst,
               const Axis& to) {
  using W = Wide<T>;
  constexpr int64_t block = 16;
  std::vector<typename W::Sum> carries(rows.all.size() * W::lanes, 0);
  for (int64_t first = 0; first < to.extent; first += block) {
    const int64_t count = std::min(block, to.extent - first);
    const std::byte* sources[block];
    std::byte* targets[block];
    for (int64_t i = 0; i < count; ++i) {
      sources[i] = src + from.offset(first + i) * int64_t{sizeof(T)};
      targets[i] = dst + to.offset(first + i) * int64_t{sizeof(T)};
    }
    for (auto* carry = carries.data(); const Segment row : rows.all) {
      auto sums = load_vector(typename W::D(), carry);
      const auto steps = [&](int64_t lanes) TILEWISE_LAMBDA {
        for (int64_t i = 0; i < count; ++i) {
          sums += W::load(sources[i] + row.at[0], lanes);
          W::store(targets[i] + row.at[1], sums, lanes);
        }
      };
      row.lanes == W::lanes ? steps(W::lanes) : steps(row.lanes);
      store_vector(typename W::D(), carry, sums);
      carry += W::lanes;
    }
  }
}

/// The running sum of the lanes: each adds the one 1, 2, then 4 places before it.
template <int Distance = 1, class D>
HWY_INLINE hn::Vec<D> running_sum(D d, hn::Vec<D> values) {
  if constexpr (Distance >= hn::MaxLanes(D())) {
    return values;
  } else {
    const hn::RebindToSigned<D> di;
    const auto earlier = hn::And(hn::Iota(di, -Distance), hn::Set(di, hn::MaxLanes(d) - 1));
    const auto shifted = hn::TableLookupLanes(values, hn::IndicesFromVec(d, earlier));
    return running_sum<2 * Distance>(d,
                                     values + hn::IfThenZeroElse(hn::FirstN(d, Distance), shifted));
  }
}

/// Lanes are steps of one row.
template <class T>
void scan_cells(const Segments& rows, const std::byte* src, const Axis& source_axis, std::byte* dst,
                const Axis& target_axis) {
  using W = Wide<T>;
  const typename W::D d;
  const Axis from = source_axis;
  const Axis to = target_axis;
  const auto last =
      hn::IndicesFromVec(d, hn::Set(hn::RebindToSigned<typename W::D>(), W::lanes - 1));
  constexpr int64_t face = 16;
  for (const Segment row : rows.all) {
    auto carry = hn::Zero(d);
    for (int64_t first = 0; first < to.extent; first += face) {
      const std::byte* const source = src + row.at[0] + from.offset(first) * int64_t{sizeof(T)};
      std::byte* const target = dst + row.at[1] + to.offset(first) * int64_t{sizeof(T)};
      const auto step = [&](int64_t i, int64_t lanes) TILEWISE_LAMBDA {
        const auto sums = running_sum(d, W::load(source + i * sizeof(T), lanes));
        W::store(target + i * sizeof(T), carry + sums, lanes);
        carry += hn::TableLookupLanes(sums, last);
      };
      if (const int64_t left = to.extent - first; left >= face) {
        for (int64_t i = 0; i < face; i += W::lanes) step(i, W::lanes);
      } else {
        for (int64_t i = 0; i < left; i += W::lanes) step(i, std::min<int64_t>(W::lanes, left - i));
      }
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
