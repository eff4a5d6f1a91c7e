#include "backends/cpu/rows/fold_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/rows/fold_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/rows/row-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

using Kind = Reduction::Kind;
using V = FloatVec;

/// Writes one result, or one for each lane, as float64.
template <bool Horizontal, class Result = double, class Vector>
HWY_INLINE void put(std::byte* to, Vector values) {
  if constexpr (Horizontal) {
    store<Result>(to, hn::GetLane(values));
  } else {
    const hn::ScalableTag<Result> wide;
    const hn::Half<hn::DFromV<Vector>> half;
    store_vector(wide, to, hn::PromoteTo(wide, hn::LowerHalf(half, values)));
    store_vector(wide, to + HWY_MAX_BYTES, hn::PromoteTo(wide, hn::UpperHalf(half, values)));
  }
}

template <class T, bool Horizontal>
class Row {
 public:
  HWY_INLINE Row(const Panel& panel, const Segment& row, const std::byte* src)
      : cells_(panel.cells), row_(row), data_(src + row.at[0]) {}

  /// Calls `visit(values, lanes, cell, parity)`.
  template <class Visit>
  HWY_INLINE void each(const Visit& visit) const {
    for_each_cell<Horizontal>(
        cells_, row_,
        [&](const Segment& cell, auto lanes, std::size_t, auto parity) TILEWISE_LAMBDA {
          visit(lanes.template load<T>(data_ + cell.at[0]), lanes, cell, parity);
        });
  }

  HWY_INLINE V sum(Lookahead& ahead) const {
    V sums[2] = {splat(0), splat(0)};
    each([&](V x, auto, const Segment&, auto parity) TILEWISE_LAMBDA {
      ahead.fetch_one();
      sums[parity] += x;
    });
    return row_sum<Horizontal>(sums);
  }

  /// The maximum of the values times `sign`, or NaN if there is one.
  HWY_INLINE V largest(float sign, Lookahead& ahead) const {
    V best[2] = {splat(-math::infinity), splat(-math::infinity)};
    auto unordered = hn::FirstN(Floats(), 0);
    each([&](V x, auto lanes, const Segment&, auto parity) TILEWISE_LAMBDA {
      ahead.fetch_one();
      unordered = hn::Or(unordered, hn::IsNaN(x));
      best[parity] = hn::Max(best[parity], lanes.keep(x * splat(sign), -math::infinity));
    });
    if (Horizontal && !hn::AllFalse(Floats(), unordered)) return splat(math::not_a_number);
    return hn::IfThenElse(unordered, splat(math::not_a_number), row_max<Horizontal>(best));
  }

  /// The first index of `value`.
  HWY_INLINE auto find(V value, int64_t first_index) const {
    const math::Ints32 d;
    auto first = hn::Set(d, std::numeric_limits<std::int32_t>::max());
    const auto within = Horizontal ? hn::Iota(d, 0) : hn::Zero(d);
    each([&](V x, auto lanes, const Segment& cell, auto) TILEWISE_LAMBDA {
      const auto hit =
          hn::And(hn::Or(x == value, hn::IsNaN(x)), lanes.keep(splat(1), 0) > splat(0));
      const auto index = within + hn::Set(d, static_cast<std::int32_t>(first_index + cell.at[1]));
      first = hn::IfThenElse(hn::RebindMask(d, hit), hn::Min(first, index), first);
    });
    return Horizontal ? hn::MinOfLanes(d, first) : first;
  }

 private:
  const Segments& cells_;
  const Segment& row_;
  const std::byte* data_;
};

/// Two passes: about a mean in float32, then the little that this mean was off, in float64.
template <bool Horizontal, class AnyRow>
HWY_INLINE void put_moments(const AnyRow& row, int64_t count, std::byte* first, std::byte* second,
                            Lookahead& ahead) {
  const V centre = row.sum(ahead) * splat(1 / static_cast<float>(count));
  V offsets[2] = {splat(0), splat(0)};
  V squares[2] = {splat(0), splat(0)};
  row.each([&](V x, auto lanes, const Segment&, auto parity) TILEWISE_LAMBDA {
    const V centred = lanes.keep(x - centre, 0);
    offsets[parity] += centred;
    squares[parity] = hn::MulAdd(centred, centred, squares[parity]);
  });
  const V offset = row_sum<Horizontal>(offsets);
  const V shift = offset * splat(1 / static_cast<float>(count));
  put<Horizontal>(second,
                  math::at_least(hn::NegMulAdd(offset, shift, row_sum<Horizontal>(squares)), 0));
  HWY_ALIGN double parts[2][float_lanes];
  put<Horizontal>(reinterpret_cast<std::byte*>(parts[0]), centre);
  put<Horizontal>(reinterpret_cast<std::byte*>(parts[1]), shift);
  for (int lane = 0; lane < (Horizontal ? 1 : float_lanes); ++lane)
    store(first + 8 * lane, parts[0][lane] + parts[1][lane]);
}

template <Kind kind>
struct FloatFold {
  template <class T, bool Horizontal>
  static void run(const Panel& panel, const std::byte* src, int64_t first_index, Partials out,
                  Lookahead ahead) {
    constexpr float sign = Reducer<kind, double>::seeks_min ? -1 : 1;
    for (const Segment& segment : panel.rows.all) {
      const Row<T, Horizontal> row(panel, segment, src);
      // A vector of results is written whole, and a partial one may not overwrite its neighbours.
      const bool partial = !Horizontal && segment.lanes < float_lanes;
      HWY_ALIGN std::byte spare[2][8 * float_lanes] = {};
      std::byte* const first = partial ? spare[0] : out.first + segment.at[1];
      std::byte* const second = partial ? spare[1] : out.second + segment.at[1];
      if constexpr (kind == Kind::sum) {
        put<Horizontal>(first, row.sum(ahead));
      } else if constexpr (kind == Kind::moments) {
        put_moments<Horizontal>(row, panel.cells.elements, first, second, ahead);
      } else {
        const V extreme = row.largest(sign, ahead) * splat(sign);
        put<Horizontal>(first, extreme);
        if constexpr (Reducer<kind, double>::indexes)
          put<Horizontal, int64_t>(second, row.find(extreme, first_index));
        if constexpr (kind == Kind::exp_sum) {
          V sums[2] = {splat(0), splat(0)};
          const V shift = math::at_least(extreme, std::numeric_limits<float>::lowest());
          row.each([&](V x, auto lanes, const Segment&, auto parity) TILEWISE_LAMBDA {
            sums[parity] += lanes.keep(math::exp_of_small(x - shift), 0);
          });
          put<Horizontal>(second, row_sum<Horizontal>(sums));
        }
      }
      if (partial) {
        std::memcpy(out.first + segment.at[1], first, 8 * segment.lanes);
        std::memcpy(out.second + segment.at[1], second, 8 * segment.lanes);
      }
    }
  }
};

template <class R, bool Horizontal>
void fold_wide(const Panel& panel, const std::byte* src, int64_t first_index, Partials out,
               Lookahead /*ahead*/) {
  using First = typename R::First;
  using Second = typename R::Second;
  for (const Segment& row : panel.rows.all) {
    First* HWY_RESTRICT const first = reinterpret_cast<First*>(out.first + row.at[1]);
    Second* HWY_RESTRICT const second = reinterpret_cast<Second*>(out.second + row.at[1]);
    std::fill_n(first, row.lanes, R::no_first());
    std::fill_n(second, row.lanes, R::no_second());
    double count = 0;
    for (const Segment& cell : panel.cells.all) {
      const First* HWY_RESTRICT const values =
          reinterpret_cast<const First*>(src + row.at[0] + cell.at[0]);
      const int64_t index = first_index + cell.at[1];
      const int64_t lanes = Horizontal ? cell.lanes : row.lanes;
      if constexpr (Horizontal) {
        First a = *first;
        Second b = *second;
        for (int64_t i = 0; i < lanes; ++i)
          R::add(a, b, count + static_cast<double>(i), values[i], index + i);
        *first = a;
        *second = b;
      } else {
        for (int64_t i = 0; i < lanes; ++i) R::add(first[i], second[i], count, values[i], index);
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
      if (itemsize(dtype) < 8)
        return select_by_float<SelectRowKernel<FloatFold<R::kind>>>(dtype, horizontal);
    }
    return horizontal ? fold_wide<R, true> : fold_wide<R, false>;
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
