#include "backends/cpu/rows/fold_kernels.hpp"
#include "backends/cpu/machine.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/rows/fold_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/rows/row-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

using Kind = Reduction::Kind;
using V = FloatVec;

/// One element at a time, for the rare rows whose squares do not fit float32.
template <class T>
HWY_NOINLINE void moments_in_float64(const Segments& cells, Segment row, const std::byte* src,
                                     Partials out) {
  for (int64_t lane = 0; lane < row.lanes; ++lane) {
    double mean = 0;
    double squares = 0;
    double count = 0;
    for (const Segment& cell : cells.all) {
      for (int64_t i = 0; i < cell.lanes; ++i) {
        const T element = load<T>(src + row.at[0] + cell.at[0] + (lane + i) * sizeof(T));
        Reducer<Kind::moments, double>::add(mean, squares, count++, cast<double>(element), 0);
      }
    }
    store(out.first + row.at[1] + 8 * lane, mean);
    store(out.second + row.at[1] + 8 * lane, squares);
  }
}

template <Kind kind, class T, class AnyBand>
class BandFold {
  using R = Reducer<kind, double>;
  using PerRow = typename AnyBand::PerRow;
  static constexpr bool horizontal = AnyBand::horizontal;

 public:
  HWY_INLINE BandFold(const AnyBand& band, const std::byte* src, Partials out)
      : band_(band), src_(src), out_(out) {}

  HWY_INLINE void run(const Segments& cells, int64_t first_index) const {
    const int64_t count = cells.elements;
    if constexpr (kind == Kind::sum) {
      put(out_.first, band_.template sum_terms<1>(
                          [&](auto& terms, const Segment& cell, auto lanes, std::size_t, int r)
                              TILEWISE_LAMBDA { terms[0] += first_read(cell, lanes, r); })[0]);
    } else if constexpr (kind == Kind::moments) {
      const Moments moments(
          band_, count, true,
          [&](const Segment& cell, auto lanes, std::size_t, int r)
              TILEWISE_LAMBDA { return first_read(cell, lanes, r); },
          [&](const Segment& cell, auto lanes, std::size_t, int r)
              TILEWISE_LAMBDA { return read(cell, lanes, r); });
      put(out_.first, moments.centre, moments.rest);
      put(out_.second, moments.variance);
      for (const Segment& row : band_.row) {
        auto* const squares = reinterpret_cast<double*>(out_.second + row.at[1]);
        for (int64_t lane = 0; lane < row.lanes; ++lane)
          squares[lane] *= static_cast<double>(count);
      }
      if (HWY_UNLIKELY(is_out_of_range(moments))) {
        for (const Segment& row : band_.row) moments_in_float64<T>(cells, row, src_, out_);
      }
    } else {
      const PerRow extremes = find_extremes();
      put(out_.first, extremes);
      if constexpr (R::indexes) put_indices(extremes, first_index);
      if constexpr (kind == Kind::exp_sum) {
        put(out_.second,
            band_.template sum_terms<1>([&](auto& terms, const Segment& cell, auto lanes,
                                            std::size_t, int r) TILEWISE_LAMBDA {
              const V shift = math::at_least(extremes[r], std::numeric_limits<float>::lowest());
              terms[0] += lanes.keep(math::exp_of_small(read(cell, lanes, r) - shift), 0);
            })[0]);
      }
    }
  }

 private:
  template <class AnyLanes>
  HWY_INLINE V read(const Segment& cell, AnyLanes lanes, int r) const {
    return lanes.template load<T>(src_ + band_.row[r].at[0] + cell.at[0]);
  }
  template <class AnyLanes>
  HWY_INLINE V first_read(const Segment& cell, AnyLanes lanes, int r) const {
    band_.template fetch<T>(src_ + band_.row[r].at[0] + cell.at[0], 0, r);
    return read(cell, lanes, r);
  }

  /// Whether squares have overflowed, or underflowed in a row that is not constant.
  HWY_INLINE bool is_out_of_range(const Moments<AnyBand>& moments) const {
    bool finite = true;
    bool tiny = false;
    for (const V variance : moments.variance) {
      finite &= hn::AllTrue(Floats(), variance < splat(math::infinity));
      const auto lanes = hn::FirstN(Floats(), band_.row[0].lanes);
      tiny |= !hn::AllFalse(Floats(), hn::And(lanes, variance < splat(0x1p-100F)));
    }
    if (!finite || !tiny) return !finite;
    bool varies = false;
    band_.each([&](const Segment& cell, auto lanes, std::size_t, int r,
                   int /*part*/) TILEWISE_LAMBDA {
      const V offset = lanes.keep(read(cell, lanes, r) - moments.centre[r] - moments.rest[r], 0);
      varies |= !hn::AllFalse(Floats(),
                              hn::And(offset != splat(0), moments.variance[r] < splat(0x1p-100F)));
    });
    return varies;
  }

  /// Writes the sum of `terms` for each row as 64-bit values: one, or one for each lane.
  template <class Result = double, class... Terms>
  HWY_INLINE void put(std::byte* array, const Terms&... terms) const {
    const hn::ScalableTag<Result> wide;
    unrolled<AnyBand::rows>([&](int r) TILEWISE_LAMBDA {
      std::byte* const to = array + band_.row[r].at[1];
      if constexpr (horizontal) {
        store(to, (static_cast<Result>(hn::GetLane(terms[r])) + ...));
      } else {
        const hn::Half<hn::DFromV<std::common_type_t<std::decay_t<decltype(terms[r])>...>>> half;
        const int64_t bytes = 8 * band_.row[r].lanes;
        const auto put_half = [&](int64_t at, auto values) TILEWISE_LAMBDA {
          if (AnyBand::rows > 1 || bytes >= at + HWY_MAX_BYTES) {
            store_vector(wide, to + at, values);
          } else if (bytes > at) {
            store_prefix(wide, to + at, values, bytes - at);
          }
        };
        put_half(0, (hn::PromoteTo(wide, hn::LowerHalf(half, terms[r])) + ...));
        put_half(HWY_MAX_BYTES, (hn::PromoteTo(wide, hn::UpperHalf(half, terms[r])) + ...));
      }
    });
  }

  /// Each row's extreme, or NaN if it has one.
  HWY_INLINE PerRow find_extremes() const {
    const auto oriented = [](V x) TILEWISE_LAMBDA { return R::seeks_min ? hn::Neg(x) : x; };
    auto best = AnyBand::all(-math::infinity);
    auto nans = AnyBand::all(0);
    band_.each([&](const Segment& cell, auto lanes, std::size_t, int r, int part) TILEWISE_LAMBDA {
      const V x = first_read(cell, lanes, r);
      nans[part] = hn::IfThenElse(hn::IsNaN(x), x, nans[part]);
      best[part] = hn::Max(best[part], lanes.keep(oriented(x), -math::infinity));
    });
    PerRow extremes = AnyBand::maxima(best);
    const PerRow nan = AnyBand::sums(nans);
    unrolled<AnyBand::rows>([&](int r) TILEWISE_LAMBDA {
      extremes[r] = hn::IfThenElse(hn::IsNaN(nan[r]), nan[r], oriented(extremes[r]));
    });
    return extremes;
  }

  HWY_INLINE void put_indices(const PerRow& extremes, int64_t first_index) const {
    const math::Ints32 d;
    std::array<hn::Vec<math::Ints32>, AnyBand::rows> first;
    first.fill(hn::Set(d, std::numeric_limits<std::int32_t>::max()));
    const auto within = horizontal ? hn::Iota(d, 0) : hn::Zero(d);
    band_.each([&](const Segment& cell, auto lanes, std::size_t, int r,
                   int /*part*/) TILEWISE_LAMBDA {
      const V x = read(cell, lanes, r);
      const auto hit =
          hn::And(hn::Or(x == extremes[r], hn::IsNaN(x)), lanes.keep(splat(1), 0) > splat(0));
      const auto index = within + hn::Set(d, static_cast<std::int32_t>(first_index + cell.at[1]));
      first[r] = hn::IfThenElse(hn::RebindMask(d, hit), hn::Min(first[r], index), first[r]);
    });
    if (horizontal) {
      for (auto& each : first) each = hn::MinOfLanes(d, each);
    }
    put<int64_t>(out_.second, first);
  }

  const AnyBand& band_;
  const std::byte* src_;
  Partials out_;
};

template <Kind kind>
struct FloatFold {
  template <class T, bool Horizontal>
  static void run(const Panel& panel, const std::byte* src, int64_t first_index, Partials out,
                  int64_t next_panel) {
    for_each_band<Horizontal>(
        panel, {next_panel, 0}, [&]<class AnyBand>(const AnyBand& band) TILEWISE_LAMBDA {
          BandFold<kind, T, AnyBand>(band, src, out).run(panel.cells, first_index);
        });
  }
};

template <bool SeeksMax>
HWY_INLINE std::int32_t extreme_int32(const Segments& cells, const std::byte* row, int64_t ahead) {
  const hn::ScalableTag<std::int32_t> d;
  const auto none = hn::Set(d, SeeksMax ? INT32_MIN : INT32_MAX);
  auto best = none;
  const auto add = [&](auto values) TILEWISE_LAMBDA {
    best = SeeksMax ? hn::Max(best, values) : hn::Min(best, values);
  };
  for (const Segment& cell : cells.all) {
    const std::byte* from = row + cell.at[0];
    __builtin_prefetch(from + ahead);
    int64_t left = cell.lanes;
    for (; left >= float_lanes; left -= float_lanes, from += 4 * float_lanes)
      add(load_vector(d, from));
    if (left > 0) add(hn::IfThenElse(hn::FirstN(d, left), load_prefix(d, from, 4 * left), none));
  }
  return hn::GetLane(SeeksMax ? hn::MaxOfLanes(d, best) : hn::MinOfLanes(d, best));
}

/// Sums, products and extremes of one row, as independent lanes, which the compiler vectorises.
template <class R, class Stored>
HWY_INLINE typename R::First fold_in_lanes(const Segments& cells, const std::byte* row,
                                           int64_t ahead) {
  if constexpr ((R::seeks_max || R::seeks_min) && std::is_same_v<Stored, std::int32_t>) {
    if (cells.elements >= 8) return extreme_int32<R::seeks_max>(cells, row, ahead);
  }
  // An extreme needs no more room than its elements.
  using Lane = std::conditional_t<R::seeks_max || R::seeks_min, Stored, typename R::First>;
  using InLane = Reducer<R::kind, Lane>;
  constexpr int width = 16;
  Lane lanes[width];
  std::fill_n(lanes, width, InLane::no_first());
  double unused = 0;
  auto total = R::no_first();
  for (const Segment& cell : cells.all) {
    const auto value = [&](int64_t i) {
      return load<Stored>(row + cell.at[0] + i * sizeof(Stored));
    };
    __builtin_prefetch(row + cell.at[0] + ahead);
    int64_t i = 0;
    for (; i + width <= cell.lanes; i += width) {
#pragma GCC unroll 1
      for (int k = 0; k < width; ++k) InLane::add(lanes[k], unused, 0, value(i + k), 0);
    }
    for (; i < cell.lanes; ++i) R::add(total, unused, 0, value(i), 0);
  }
  if (cells.elements < width) return total;
#pragma GCC unroll 1
  for (const Lane lane : lanes) R::add(total, unused, 0, lane, 0);
  return total;
}

/// The lowest index at which a row has `wanted`, or NaN. Indices count from the panel's first.
template <class Stored>
HWY_INLINE int64_t find_in_lanes(const Segments& cells, const std::byte* row, Stored wanted) {
  int64_t lowest = std::numeric_limits<int64_t>::max();
  for (const Segment& cell : cells.all) {
    const auto is_hit = [&](int64_t i) {
      const auto value = load<Stored>(row + cell.at[0] + i * sizeof(Stored));
      return (value == wanted) | is_nan(value);
    };
    constexpr int width = 16;
    int64_t i = 0;
    for (; cell.at[1] + i < lowest && i + width <= cell.lanes; i += width) {
      BitsOf<Stored> hits = 0;
#pragma GCC unroll 1
      for (int k = 0; k < width; ++k) hits |= is_hit(i + k);
      if (hits != 0) break;
    }
    for (; cell.at[1] + i < lowest && i < cell.lanes; ++i) {
      if (is_hit(i)) lowest = cell.at[1] + i;
    }
  }
  return lowest;
}

template <class R, class Stored, bool Horizontal>
void fold_wide(const Panel& panel, const std::byte* src, int64_t first_index, Partials out,
               int64_t next_panel) {
  using First = typename R::First;
  using Second = typename R::Second;
  constexpr bool has_second = R::kind > Kind::min;
  for (const Segment& row : panel.rows.all) {
    First* HWY_RESTRICT const first = reinterpret_cast<First*>(out.first + row.at[1]);
    Second* HWY_RESTRICT const second = reinterpret_cast<Second*>(out.second + row.at[1]);
    if constexpr (Horizontal && !has_second) {
      *first = fold_in_lanes<R, Stored>(panel.cells, src + row.at[0], next_panel);
      continue;
    } else if constexpr (Horizontal && R::indexes) {
      using Extreme = Reducer<R::seeks_max ? Kind::max : Kind::min, First>;
      *first = fold_in_lanes<Extreme, Stored>(panel.cells, src + row.at[0], next_panel);
      *second =
          first_index + find_in_lanes(panel.cells, src + row.at[0], static_cast<Stored>(*first));
      continue;
    }
    std::fill_n(first, row.lanes, R::no_first());
    if (has_second) std::fill_n(second, row.lanes, R::no_second());
    double count = 0;
    for (const Segment& cell : panel.cells.all) {
      const auto value = [start = src + row.at[0] + cell.at[0]](int64_t i) {
        return load<Stored>(start + i * sizeof(Stored));
      };
      const int64_t index = first_index + cell.at[1];
      const int64_t lanes = Horizontal ? cell.lanes : row.lanes;
      if constexpr (Horizontal) {
        First a = *first;
        Second b = *second;
        for (int64_t i = 0; i < lanes; ++i)
          R::add(a, b, count + static_cast<double>(i), value(i), index + i);
        *first = a;
        *second = b;
      } else {
#ifndef __clang__
#pragma GCC ivdep
#endif
        for (int64_t i = 0; i < lanes; ++i) R::add(first[i], second[i], count, value(i), index);
      }
      count += static_cast<double>(cell.lanes);
    }
  }
}

template <class R>
void merge(Partials totals, double count, Partials parts, double added, int64_t rows) {
  auto* HWY_RESTRICT const first = reinterpret_cast<typename R::First*>(totals.first);
  auto* HWY_RESTRICT const second = reinterpret_cast<typename R::Second*>(totals.second);
  for (int64_t i = 0; i < rows; ++i) {
    R::merge(first[i], second[i], count, load<typename R::First>(parts.first + 8 * i),
             load<typename R::Second>(parts.second + 8 * i), added);
  }
}

}  // namespace

FoldKernel select_fold(Kind kind, DType dtype, bool horizontal) {
  return visit_reducer(kind, accumulator_type(dtype), [&]<class R>() -> FoldKernel {
    if constexpr (R::kind != Kind::product) {
      if (is_narrow_float(dtype))
        return select_by_float<SelectRowKernel<FloatFold<R::kind>>>(dtype, horizontal);
    }
    using Narrow =
        std::conditional_t<std::is_same_v<typename R::First, int64_t>, std::int32_t,
                           std::conditional_t<R::kind == Kind::product, float, typename R::First>>;
    if constexpr (!std::is_same_v<typename R::First, std::uint64_t>) {
      if (itemsize(dtype) < 8)
        return horizontal ? fold_wide<R, Narrow, true> : fold_wide<R, Narrow, false>;
    }
    return horizontal ? fold_wide<R, typename R::First, true>
                      : fold_wide<R, typename R::First, false>;
  });
}

MergeKernel select_merge(Kind kind, DType accumulator) {
  return visit_reducer(kind, accumulator, []<class R>() -> MergeKernel { return merge<R>; });
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(select_fold);
HWY_EXPORT(select_merge);

FoldKernel fold_kernel(Reduction::Kind kind, DType dtype, bool horizontal) {
  return HWY_DYNAMIC_DISPATCH(select_fold)(kind, dtype, horizontal);
}

MergeKernel merge_kernel(Reduction::Kind kind, DType accumulator) {
  return HWY_DYNAMIC_DISPATCH(select_merge)(kind, accumulator);
}

}  // namespace tilewise::cpu
#endif
