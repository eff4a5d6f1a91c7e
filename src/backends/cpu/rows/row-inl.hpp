// Loads, stores and sums along a panel's rows. Compiled once for each instruction set.

#if defined(TILEWISE_ROW_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_ROW_INL
#undef TILEWISE_ROW_INL
#else
#define TILEWISE_ROW_INL
#endif

#include "backends/cpu/math-inl.hpp"
#include "backends/cpu/rows/row_plan.hpp"
#include "core/arithmetic.hpp"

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

/// `store_pair`, which with `streams` writes whole aligned vectors past the caches.
template <class T>
HWY_INLINE void write_pair(std::byte* first, std::byte* second, FloatVec low, FloatVec high,
                           bool streams) {
  const auto address = [](const std::byte* pointer) {
    return reinterpret_cast<std::uintptr_t>(pointer);
  };
  const hn::ScalableTag<BitsOf<T>> d;
  if constexpr (sizeof(T) == 4) {
    if (streams && (address(first) | address(second)) % HWY_MAX_BYTES == 0) {
      hn::Stream(low, Floats(), reinterpret_cast<float*>(first));
      hn::Stream(high, Floats(), reinterpret_cast<float*>(second));
      return;
    }
  } else if (second == first + HWY_MAX_BYTES / 2) {
    const auto both = narrow_pair<T>(Floats(), low, high);
    if (streams && address(first) % HWY_MAX_BYTES == 0) {
      hn::Stream(both, d, reinterpret_cast<BitsOf<T>*>(first));
    } else {
      store_vector(d, first, both);
    }
    return;
  }
  store_pair<T>(Floats(), first, second, low, high);
}

/// `Rows` segments of a panel's rows, `band_rows` or 1, which a kernel works on together.
template <bool Horizontal, int Rows>
class Band {
 public:
  static constexpr bool horizontal = Horizontal;
  static constexpr int rows = Rows;
  /// A band of one row takes two cells at a time instead. Either way a sum has a part for each.
  static constexpr int parts = std::max(Rows, 2);
  using PerPart = std::array<FloatVec, parts>;
  using PerRow = std::array<FloatVec, Rows>;

  HWY_INLINE Band(const Segments& cells, const Segment* first, const Distances& to_next)
      : ahead(to_next),
        cells_(cells.all.data()),
        count_(cells.all.size()),
        full_(Horizontal || first->lanes == float_lanes ? cells.full_count : 0) {
    unrolled<Rows>([&](int r) TILEWISE_LAMBDA { row[r] = first[r]; });
  }

  std::size_t cells() const { return count_; }

  static HWY_INLINE PerPart all(float value) {
    PerPart values;
    unrolled<parts>([&](int part) TILEWISE_LAMBDA { values[part] = splat(value); });
    return values;
  }

  /// Calls `visit(cell, lanes, i, r, part)` for cell `i` of row `r`, from cell `begin` to `end`.
  template <class Visit>
  HWY_INLINE void each(const Visit& visit, std::size_t begin = 0,
                       std::size_t end = SIZE_MAX) const {
    constexpr int step = parts / Rows;
    std::size_t i = begin;
    for (const std::size_t full = std::min(end, full_); i + step <= full; i += step) {
      const Segment cell = cells_[i];
      unrolled<parts>([&](int part) TILEWISE_LAMBDA {
        visit(part < Rows ? cell : cells_[i + 1], Lanes<true>(), i + part / Rows, part % Rows,
              part);
      });
    }
    for (; i < std::min(end, count_); ++i) {
      const Segment cell = cells_[i];
      unrolled<Rows>([&](int r) TILEWISE_LAMBDA { visit(cell, lanes_of(cell), i, r, r); });
    }
  }

  /// Stores `value(cell, lanes, i, r)` at the second offsets from `dst`.
  template <class T, class Value>
  HWY_INLINE void write(std::byte* dst, bool streams, const Value& value) const {
    constexpr int step = parts / Rows;
    std::size_t i = 0;
    for (; i + step <= full_; i += step) {
      const std::array<Segment, 2> cell{cells_[i], cells_[i + step - 1]};
      PerPart values;
      unrolled<parts>([&](int part) TILEWISE_LAMBDA {
        values[part] = value(cell[part / Rows], Lanes<true>(), i + part / Rows, part % Rows);
      });
      const auto place = [&](int part) {
        return dst + row[part % Rows].at[1] + cell[part / Rows].at[1];
      };
      unrolled<parts / 2>([&](int pair) TILEWISE_LAMBDA {
        write_pair<T>(place(2 * pair), place(2 * pair + 1), values[2 * pair], values[2 * pair + 1],
                      streams);
      });
    }
    each(
        [&](const Segment& cell, auto lanes, std::size_t index, int r,
            int /*part*/) TILEWISE_LAMBDA {
          lanes.template store<T>(dst + row[r].at[1] + cell.at[1], value(cell, lanes, index, r));
        },
        i);
  }

  /// Each row's sum, in each of its lanes.
  static HWY_INLINE PerRow sums(const PerPart& values) {
    PerRow totals;
    unrolled<Rows>([&](int r) TILEWISE_LAMBDA {
      totals[r] = Rows == 1 ? values[0] + values[1] : values[r];
      if (Horizontal) totals[r] = hn::SumOfLanes(Floats(), totals[r]);
    });
    return totals;
  }

  /// Each row's maximum. NaN may be lost.
  static HWY_INLINE PerRow maxima(const PerPart& values) {
    PerRow largest;
    unrolled<Rows>([&](int r) TILEWISE_LAMBDA {
      largest[r] = Rows == 1 ? hn::Max(values[0], values[1]) : values[r];
      if (Horizontal) largest[r] = hn::MaxOfLanes(Floats(), largest[r]);
    });
    return largest;
  }

  /// Each row's sums of `Count` terms, which `add(terms, cell, lanes, i, r)` adds to. Long rows are
  /// summed in blocks. With `AsInAnyBand`, a row's sum has the same bits whatever band it is in.
  template <int Count, bool AsInAnyBand = false, class Add>
  HWY_INLINE std::array<PerRow, Count> sum_terms(const Add& add) const {
    constexpr std::size_t block = 128 / (AsInAnyBand ? band_rows : Rows);
    std::array<PerPart, Count> totals;
    unrolled<Count>([&](int k) TILEWISE_LAMBDA { totals[k] = all(0); });
    for (std::size_t first = 0; first < count_; first += block) {
      std::array<std::array<FloatVec, Count>, parts> terms;
      unrolled<parts * Count>([&](int k)
                                  TILEWISE_LAMBDA { terms[k / Count][k % Count] = splat(0); });
      each([&](const Segment& cell, auto lanes, std::size_t i, int r, int part)
               TILEWISE_LAMBDA { add(terms[AsInAnyBand ? r : part], cell, lanes, i, r); },
           first, first + block);
      unrolled<parts * Count>([&](int k) TILEWISE_LAMBDA {
        totals[k % Count][k / Count] += terms[k / Count][k % Count];
      });
    }
    std::array<PerRow, Count> results;
    unrolled<Count>([&](int k) TILEWISE_LAMBDA { results[k] = sums(totals[k]); });
    return results;
  }

  /// Asks for the next band's line that corresponds to `element`, which is in row `r`.
  template <class T>
  HWY_INLINE void fetch(const std::byte* element, int view, int r) const {
    if (r * sizeof(T) * float_lanes % cache_line == 0) __builtin_prefetch(element + ahead[view]);
  }

  std::array<Segment, Rows> row;
  Distances ahead;

 private:
  HWY_INLINE Lanes<false> lanes_of(const Segment& cell) const {
    return {Horizontal ? cell.lanes : row[0].lanes};
  }

  const Segment* cells_;
  std::size_t count_;
  std::size_t full_;
};

/// Calls `visit(band)` on bands that cover the panel.
template <bool Horizontal, class Visit>
HWY_INLINE void for_each_band(const Panel& panel, const Distances& next_panel, const Visit& visit) {
  const Segment* const first = panel.rows.all.data();
  const Segment* const end = first + panel.rows.all.size();
  const auto to_next = [&](const Segment* row, int rows) {
    Distances ahead;
    for (int view = 0; view < 2; ++view) {
      ahead[view] = (row + rows < end ? row[rows].at[view] : next_panel[view] + first->at[view]) -
                    row->at[view];
    }
    return ahead;
  };
  const Segment* row = first;
  for (const Segment* const full = row + panel.rows.full_count; full - row >= band_rows;
       row += band_rows) {
    visit(Band<Horizontal, band_rows>(panel.cells, row, to_next(row, band_rows)));
  }
  for (; row != end; ++row) visit(Band<Horizontal, 1>(panel.cells, row, to_next(row, 1)));
}

/// Each row's mean, as `centre + rest`, and its variance.
template <class AnyBand, bool AsInAnyBand = false>
struct Moments {
  /// `first_read` and `read` give the value at `(cell, lanes, i, r)`, and 0 in the other lanes.
  ///
  /// The values are centred on 0 if that is within a deviation of their mean, which costs at most a
  /// bit. Otherwise a second pass centres them on the mean that the first has found.
  template <class FirstRead, class Read>
  HWY_INLINE Moments(const AnyBand& band, int64_t count, bool centred, const FirstRead& first_read,
                     const Read& read) {
    const FloatVec share = splat(1 / static_cast<float>(count));
    const auto is_near = [&](int r) TILEWISE_LAMBDA {
      return hn::And(rest[r] * rest[r] <= variance[r], variance[r] < splat(math::infinity));
    };
    const auto measure = [&](const auto& offset) TILEWISE_LAMBDA {
      const auto [sums, squares] = band.template sum_terms<2, AsInAnyBand>(
          [&](auto& terms, const Segment& cell, auto lanes, std::size_t i, int r) TILEWISE_LAMBDA {
            const FloatVec x = offset(cell, lanes, i, r);
            terms[0] += x;
            terms[1] = hn::MulAdd(x, x, terms[1]);
          });
      bool near = true;
      for (int r = 0; r < AnyBand::rows; ++r) {
        rest[r] = centred ? sums[r] * share : splat(0);
        variance[r] = math::at_least(hn::NegMulAdd(rest[r], rest[r], squares[r] * share), 0);
        near &= hn::AllTrue(Floats(), is_near(r));
      }
      return near;
    };
    unrolled<AnyBand::rows>([&](int r) TILEWISE_LAMBDA { centre[r] = splat(0); });
    if (measure(first_read) || !centred) return;
    for (int r = 0; r < AnyBand::rows; ++r) centre[r] = hn::IfThenZeroElse(is_near(r), rest[r]);
    measure([&](const Segment& cell, auto lanes, std::size_t i, int r)
                TILEWISE_LAMBDA { return lanes.keep(read(cell, lanes, i, r) - centre[r], 0); });
  }

  typename AnyBand::PerRow centre;
  typename AnyBand::PerRow rest;
  typename AnyBand::PerRow variance;
};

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
