// Softmax and the norms. A row is read once, into a float32 buffer that stays in cache.

#include "backends/cpu/rows/norm_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/rows/norm_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/rows/row-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

using V = FloatVec;

/// What the kernels share for one band: its elements in memory and in the buffer.
template <class T, class AnyBand>
class BandIo {
 public:
  HWY_INLINE BandIo(const AnyBand& band, const PanelCall& call) : band_(band), call_(call) {}

  template <class AnyLanes>
  HWY_INLINE V read(const Segment& cell, AnyLanes lanes, int r) const {
    return lanes.template load<T>(call_.src + band_.row[r].at[0] + cell.at[0]);
  }
  HWY_INLINE V kept(std::size_t i, int r) const { return hn::Load(Floats(), place(i, r)); }
  HWY_INLINE V keep(std::size_t i, int r, V values) const {
    hn::Store(values, Floats(), place(i, r));
    return values;
  }

  /// Called for each vector of a pass, these ask for the next band's lines at an even pace.
  HWY_INLINE void fetch_source(const Segment& cell, int r) const {
    band_.template fetch<T>(call_.src + band_.row[r].at[0] + cell.at[0], 0, r);
  }
  HWY_INLINE void fetch_target(const Segment& cell, int r) const {
    // Fetching a line that is about to be streamed would undo the gain.
    if (!call_.streams) band_.template fetch<T>(call_.dst + band_.row[r].at[1] + cell.at[1], 1, r);
  }

  template <class Value>
  HWY_INLINE void write(const Value& value) const {
    band_.template write<T>(call_.dst, call_.streams, value);
  }

 private:
  HWY_INLINE float* place(std::size_t i, int r) const {
    return call_.buffer + (i * AnyBand::rows + r) * float_lanes;
  }

  const AnyBand& band_;
  const PanelCall& call_;
};

/// The kernel that runs `Op::apply(band, io, call, arguments)` on each band.
template <class Op>
struct ByBands {
  template <class T, bool Horizontal>
  static void run(const PanelCall& shared, const void* untyped) {
    const auto arguments = *static_cast<const typename Op::Arguments*>(untyped);
    const PanelCall call = shared;
    for_each_band<Horizontal>(call.panel, call.next_panel,
                              [&]<class AnyBand>(AnyBand band) TILEWISE_LAMBDA {
                                if (call.next_job != 0) band.ahead[0] = call.next_job;
                                Op::apply(band, BandIo<T, AnyBand>(band, call), call, arguments);
                              });
  }
};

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
    const Moments moments(
        band, call.panel.cells.elements, arguments.centred,
        [&](const Segment& cell, auto lanes, std::size_t i, int r) TILEWISE_LAMBDA {
          io.fetch_target(cell, r);
          return io.keep(i, r, io.read(cell, lanes, r));
        },
        [&](const Segment&, auto, std::size_t i, int r) TILEWISE_LAMBDA { return io.kept(i, r); });
    typename AnyBand::PerRow scale;
    typename AnyBand::PerRow shift;
    unrolled<AnyBand::rows>([&](int r) TILEWISE_LAMBDA {
      scale[r] = inverse_root<AnyBand::horizontal>(moments.variance[r] + splat(arguments.eps));
      shift[r] = hn::Neg(moments.rest[r] * scale[r]);
    });
    io.write([&](const Segment& cell, auto lanes, std::size_t i, int r) TILEWISE_LAMBDA {
      io.fetch_source(cell, r);
      const auto parameter = [&](const std::byte* table, float otherwise) TILEWISE_LAMBDA {
        if (table == nullptr) return splat(otherwise);
        return AnyBand::horizontal ? lanes.template load<float>(table + cell.at[2])
                                   : splat(load<float>(table + cell.at[2]));
      };
      const V standard = hn::MulAdd(io.kept(i, r) - moments.centre[r], scale[r], shift[r]);
      return hn::MulAdd(standard, parameter(arguments.weight, 1), parameter(arguments.bias, -0.F));
    });
  }

  /// A root and a quotient take several times as long for a whole vector as for one lane.
  template <bool SameInAllLanes>
  static HWY_INLINE V inverse_root(V x) {
    return SameInAllLanes ? splat(1 / std::sqrt(hn::GetLane(x))) : splat(1) / hn::Sqrt(x);
  }
};

/// Lanes are rows.
struct Affine {
  using Arguments = AffineArguments;

  template <class AnyBand, class Io>
  static HWY_INLINE void apply(const AnyBand& band, const Io& io, const PanelCall& call,
                               const Arguments& arguments) {
    const auto parameters = [&](const std::byte* table) TILEWISE_LAMBDA {
      typename AnyBand::PerRow values;
      unrolled<AnyBand::rows>([&](int r) TILEWISE_LAMBDA {
        const std::byte* const from = table + call.table_offset + band.row[r].at[2];
        values[r] = load_floats<float>(Floats(), from, band.row[r].lanes);
      });
      return values;
    };
    const auto centre = parameters(arguments.centre);
    const auto scale = parameters(arguments.scale);
    const auto shift = parameters(arguments.shift);
    io.write([&](const Segment& cell, auto lanes, std::size_t, int r) TILEWISE_LAMBDA {
      io.fetch_source(cell, r);
      io.fetch_target(cell, r);
      return hn::MulAdd(io.read(cell, lanes, r) - centre[r], scale[r], shift[r]);
    });
  }
};

/// Lanes are cells, which come as runs of any length.
template <class T>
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
    const auto result = [&](V x) TILEWISE_LAMBDA { return hn::MulAdd(x - centre, scale, shift); };
    for (const Segment& run : call.panel.cells.all) {
      const std::byte* from = call.src + row.at[0] + run.at[0];
      std::byte* to = call.dst + row.at[1] + run.at[1];
      int64_t left = run.lanes;
      constexpr int64_t bytes = float_lanes * size;
      for (; left >= 2 * float_lanes; left -= 2 * float_lanes, from += 2 * bytes, to += 2 * bytes) {
        for (int64_t line = 0; line < 2 * bytes; line += cache_line) {
          __builtin_prefetch(from + line + source_ahead);
          if (!streams) __builtin_prefetch(to + line + target_ahead);
        }
        write_pair<T>(to, to + bytes, result(load_floats<T>(Floats(), from)),
                      result(load_floats<T>(Floats(), from + bytes)), streams);
      }
      for (; left > 0; left -= float_lanes, from += bytes, to += bytes) {
        const Lanes<false> lanes{std::min<int64_t>(left, float_lanes)};
        __builtin_prefetch(from + source_ahead);
        lanes.store<T>(to, result(lanes.load<T>(from)));
      }
    }
  }
}

struct SelectAffine {
  template <class T>
  static RowMap::Kernel kernel(bool horizontal) {
    return horizontal ? affine_runs<T> : ByBands<Affine>::run<T, false>;
  }
};

}  // namespace

RowMap::Kernel select_softmax(DType dtype, bool horizontal) {
  return select_by_float<SelectRowKernel<ByBands<Softmax>>>(dtype, horizontal);
}

RowMap::Kernel select_layer_norm(DType dtype, bool horizontal) {
  return select_by_float<SelectRowKernel<ByBands<LayerNorm>>>(dtype, horizontal);
}

RowMap::Kernel select_affine(DType dtype, bool horizontal) {
  return select_by_float<SelectAffine>(dtype, horizontal);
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
  return HWY_DYNAMIC_DISPATCH(select_affine)(dtype, horizontal);
}

}  // namespace tilewise::cpu
#endif
