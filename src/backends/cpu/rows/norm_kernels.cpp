// Softmax and the norms. A row is read once, into a float32 buffer that stays in cache.

#include "backends/cpu/rows/norm_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/rows/norm_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/rows/band_io-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

struct Softmax {
  using Arguments = bool;

  template <class AnyBand, class Io>
  static HWY_INLINE void apply(const AnyBand& band, const Io& io, const PanelCall& /*call*/,
                               bool logarithm) {
    auto best = AnyBand::all(-math::infinity);
    band.each([&](const Segment& cell, auto lanes, std::size_t i, int r, int part) TILEWISE_LAMBDA {
      best[part] =
          hn::Max(best[part], io.keep(i, r, lanes.keep(io.read(cell, lanes, r), -math::infinity)));
    });
    // A NaN that the maximum has lost comes back in the sum.
    const auto largest = AnyBand::maxima(best);
    math::Pack<V> grown;
    auto totals = band.template sum_terms<1>(
        [&](auto& terms, const Segment& cell, auto, std::size_t i, int r) TILEWISE_LAMBDA {
          io.fetch_source(cell, r);
          io.fetch_target(cell, r);
          if constexpr (AnyBand::rows != math::pack_size) {
            grown.parts[r] = math::exp_of_small(io.kept(i, r) - largest[r]);
          } else if (r == 0) {
            unrolled<math::pack_size>(
                [&](int k) TILEWISE_LAMBDA { grown.parts[k] = io.kept(i, k) - largest[k]; });
            grown = math::exp_of_small(grown);
          }
          if (!logarithm) io.keep(i, r, grown.parts[r]);
          terms[0] += grown.parts[r];
        })[0];
    if (logarithm) {
      for (V& total : totals) total = math::log(total);
      io.write([&](const Segment&, auto, std::size_t i, int r)
                   TILEWISE_LAMBDA { return io.kept(i, r) - largest[r] - totals[r]; });
    } else {
      for (V& total : totals) total = splat(1) / total;
      io.write([&](const Segment&, auto, std::size_t i, int r)
                   TILEWISE_LAMBDA { return io.kept(i, r) * totals[r]; });
    }
  }
};

struct LayerNorm {
  using Arguments = LayerNormArguments;

  template <class AnyBand, class Io>
  static HWY_INLINE void apply(const AnyBand& band, const Io& io, const PanelCall& call,
                               const Arguments& arguments) {
    const Standardizer standardizer(band, io, call, arguments.eps, arguments.centred);
    io.write([&](const Segment& cell, auto lanes, std::size_t i, int r) TILEWISE_LAMBDA {
      io.fetch_source(cell, r);
      const auto parameter = [&](const std::byte* table, float otherwise) TILEWISE_LAMBDA {
        if (table == nullptr) return splat(otherwise);
        return AnyBand::horizontal ? lanes.template load<float>(table + cell.at[2])
                                   : splat(load<float>(table + cell.at[2]));
      };
      const V standard = standardizer(io.kept(i, r), r);
      return hn::MulAdd(standard, parameter(arguments.weight, 1), parameter(arguments.bias, -0.F));
    });
  }
};

/// Lanes are rows.
template <bool TwoSources>
struct Affine {
  using Arguments = AffineArguments;

  template <class AnyBand, class Io>
  static HWY_INLINE void apply(const AnyBand& band, const Io& io, const PanelCall& call,
                               const Arguments& arguments) {
    const auto centre = by_row(band, call, arguments.centre);
    const auto scale = by_row(band, call, arguments.scale);
    const auto shift = by_row(band, call, arguments.shift);
    const auto gain = TwoSources ? by_row(band, call, arguments.gain) : shift;
    io.write([&](const Segment& cell, auto lanes, std::size_t, int r) TILEWISE_LAMBDA {
      io.fetch_source(cell, r);
      io.fetch_target(cell, r);
      const V result = hn::MulAdd(io.read(cell, lanes, r) - centre[r], scale[r], shift[r]);
      if constexpr (!TwoSources) return result;
      io.fetch_source(cell, r, arguments.second);
      return hn::MulAdd(io.read(cell, lanes, r, arguments.second), gain[r], result);
    });
  }
};

/// Lanes are cells, which come as runs of any length.
template <class T, bool TwoSources>
void affine_runs(const PanelCall& call, const void* untyped) {
  constexpr int64_t size = sizeof(T);
  const auto arguments = *static_cast<const AffineArguments*>(untyped);
  const bool streams = call.streams;
  const int64_t source_ahead = call.next_job != 0 ? call.next_job : call.next_panel[0];
  const int64_t target_ahead = call.next_panel[1];
  for (const Segment& row : call.panel.rows.all) {
    const int64_t entry = call.table_offset + row.at[2];
    const V centre = splat(load<float>(arguments.centre + entry));
    const V scale = splat(load<float>(arguments.scale + entry));
    const V shift = splat(load<float>(arguments.shift + entry));
    const V gain = TwoSources ? splat(load<float>(arguments.gain + entry)) : shift;
    const auto result = [&](const std::byte* from, auto lanes) TILEWISE_LAMBDA {
      const V first = hn::MulAdd(lanes.template load<T>(from) - centre, scale, shift);
      if constexpr (!TwoSources) return first;
      return hn::MulAdd(lanes.template load<T>(from + arguments.second), gain, first);
    };
    const auto fetch = [&](const std::byte* from) TILEWISE_LAMBDA {
      __builtin_prefetch(from + source_ahead);
      if (TwoSources) __builtin_prefetch(from + arguments.second + source_ahead);
    };
    for (const Segment& run : call.panel.cells.all) {
      const std::byte* from = call.src + row.at[0] + run.at[0];
      std::byte* to = call.dst + row.at[1] + run.at[1];
      int64_t left = run.lanes;
      constexpr int64_t bytes = float_lanes * size;
      for (; left >= 2 * float_lanes; left -= 2 * float_lanes, from += 2 * bytes, to += 2 * bytes) {
        for (int64_t line = 0; line < 2 * bytes; line += cache_line) {
          fetch(from + line);
          if (!streams) __builtin_prefetch(to + line + target_ahead);
        }
        write_pair<T>(to, to + bytes, result(from, Lanes<true>()),
                      result(from + bytes, Lanes<true>()), streams);
      }
      for (; left > 0; left -= float_lanes, from += bytes, to += bytes) {
        const Lanes<false> lanes{std::min<int64_t>(left, float_lanes)};
        fetch(from);
        lanes.store<T>(to, result(from, lanes));
      }
    }
  }
}

template <bool TwoSources>
struct SelectAffine {
  template <class T>
  static RowMap::Kernel kernel(bool horizontal) {
    return horizontal ? affine_runs<T, TwoSources>
                      : ByBands<Affine<TwoSources>>::template run<T, false>;
  }
};

}  // namespace

RowMap::Kernel select_softmax(DType dtype, bool horizontal) {
  return select_by_float<SelectRowKernel<ByBands<Softmax>>>(dtype, horizontal);
}

RowMap::Kernel select_layer_norm(DType dtype, bool horizontal) {
  return select_by_float<SelectRowKernel<ByBands<LayerNorm>>>(dtype, horizontal);
}

RowMap::Kernel select_affine(DType dtype, bool horizontal, bool two_sources) {
  return two_sources ? select_by_float<SelectAffine<true>>(dtype, horizontal)
                     : select_by_float<SelectAffine<false>>(dtype, horizontal);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(select_softmax);
HWY_EXPORT(select_layer_norm);
HWY_EXPORT(select_affine);

RowMap::Kernel softmax_kernel(DType dtype, bool horizontal) {
  return HWY_DYNAMIC_DISPATCH(select_softmax)(dtype, horizontal);
}

RowMap::Kernel layer_norm_kernel(DType dtype, bool horizontal) {
  return HWY_DYNAMIC_DISPATCH(select_layer_norm)(dtype, horizontal);
}

RowMap::Kernel affine_kernel(DType dtype, bool horizontal) {
  return HWY_DYNAMIC_DISPATCH(select_affine)(dtype, horizontal, false);
}
RowMap::Kernel affine_of_two_kernel(DType dtype, bool horizontal) {
  return HWY_DYNAMIC_DISPATCH(select_affine)(dtype, horizontal, true);
}

}  // namespace tilewise::cpu
#endif
