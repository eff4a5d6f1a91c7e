#include "backends/cpu/rows/gradient_kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/rows/gradient_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/rows/band_io-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

template <class AnyLanes>
HWY_INLINE void add_to(std::byte* sums, AnyLanes lanes, V terms) {
  lanes.template store<float>(sums, lanes.template load<float>(sums) + terms);
}

struct SoftmaxGradient {
  using Arguments = SoftmaxGradientArguments;

  template <class AnyBand, class Io>
  static HWY_INLINE void apply(const AnyBand& band, const Io& io, const PanelCall& /*call*/,
                               const Arguments& arguments) {
    const auto totals = band.template sum_terms<1>(
        [&](auto& terms, const Segment& cell, auto lanes, std::size_t, int r) TILEWISE_LAMBDA {
          io.fetch_target(cell, r);
          const V g = io.read(cell, lanes, r, arguments.grad);
          terms[0] += arguments.logarithm ? g : g * io.read(cell, lanes, r);
        })[0];
    io.write([&](const Segment& cell, auto lanes, std::size_t, int r) TILEWISE_LAMBDA {
      io.fetch_source(cell, r);
      io.fetch_source(cell, r, arguments.grad);
      const V g = io.read(cell, lanes, r, arguments.grad);
      const V y = io.read(cell, lanes, r);
      return arguments.logarithm ? hn::NegMulAdd(math::exp_of_small(y), totals[r], g)
                                 : (g - totals[r]) * y;
    });
  }
};

struct LayerNormGradient {
  using Arguments = LayerNormGradientArguments;

  template <class AnyBand, class Io>
  static HWY_INLINE void apply(const AnyBand& band, const Io& io, const PanelCall& call,
                               const Arguments& arguments) {
    const Standardizer standardizer(band, io, call, arguments.eps, arguments.centred);
    const auto weighted = [&](V g, const Segment& cell, auto lanes) TILEWISE_LAMBDA {
      return arguments.weight != nullptr
                 ? g * lanes.template load<float>(arguments.weight + cell.at[2])
                 : g;
    };
    std::byte* const tilts = arguments.sums.of(call.span, 0);
    std::byte* const levels = arguments.sums.of(call.span, 1);
    V tilt = splat(0);
    V level = splat(0);
    auto means = band.template sum_terms<2>(
        [&](auto& terms, const Segment& cell, auto lanes, std::size_t i, int r) TILEWISE_LAMBDA {
          io.fetch_source(cell, r, arguments.grad);
          const V x = io.keep(i, r, lanes.keep(standardizer(io.kept(i, r), r), 0));
          const V g = io.read(cell, lanes, r, arguments.grad);
          const V scaled = weighted(g, cell, lanes);
          terms[0] += scaled;
          terms[1] = hn::MulAdd(scaled, x, terms[1]);
          tilt = r == 0 ? g * x : hn::MulAdd(g, x, tilt);
          level = r == 0 ? g : level + g;
          if (r + 1 < AnyBand::rows) return;
          add_to(tilts + cell.at[2], lanes, tilt);
          add_to(levels + cell.at[2], lanes, level);
        });
    const V share = splat(1 / static_cast<float>(call.panel.cells.elements));
    for (V& mean : means[0]) mean = arguments.centred ? mean * share : splat(0);
    for (V& mean : means[1]) mean *= share;
    io.write([&](const Segment& cell, auto lanes, std::size_t i, int r) TILEWISE_LAMBDA {
      io.fetch_source(cell, r);
      const V scaled = weighted(io.read(cell, lanes, r, arguments.grad), cell, lanes);
      return hn::NegMulAdd(io.kept(i, r), means[1][r], scaled - means[0][r]) *
             standardizer.scale[r];
    });
  }
};

/// Lanes are rows.
struct RowSums {
  using Arguments = RowSumsArguments;

  template <class AnyBand, class Io>
  static HWY_INLINE void apply(const AnyBand& band, const Io& io, const PanelCall& call,
                               const Arguments& arguments) {
    const auto centre = by_row(band, call, arguments.centre);
    const auto sums = band.template sum_terms<2>(
        [&](auto& terms, const Segment& cell, auto lanes, std::size_t, int r) TILEWISE_LAMBDA {
          io.fetch_source(cell, r);
          io.fetch_source(cell, r, arguments.grad);
          const V g = io.read(cell, lanes, r, arguments.grad);
          terms[0] = hn::MulAdd(g, io.read(cell, lanes, r) - centre[r], terms[0]);
          terms[1] += g;
        });
    unrolled<2 * AnyBand::rows>([&](int k) TILEWISE_LAMBDA {
      const Segment& row = band.row[k / 2];
      add_to(arguments.sums.of(call.span, k % 2) + call.table_offset + row.at[2],
             Lanes<false>{row.lanes}, sums[k % 2][k / 2]);
    });
  }
};

/// Lanes are cells, which come as runs of any length.
template <class T>
void row_sums_of_runs(const PanelCall& call, const void* untyped) {
  const auto arguments = *static_cast<const RowSumsArguments*>(untyped);
  constexpr int64_t bytes = float_lanes * sizeof(T);
  for (const Segment& row : call.panel.rows.all) {
    const int64_t entry = call.table_offset + row.at[2];
    const V centre = splat(load<float>(arguments.centre + entry));
    V sums[2][2] = {{splat(0), splat(0)}, {splat(0), splat(0)}};
    const auto add = [&](int part, const std::byte* from, auto lanes) TILEWISE_LAMBDA {
      const V g = lanes.template load<T>(from + arguments.grad);
      sums[0][part] = hn::MulAdd(g, lanes.template load<T>(from) - centre, sums[0][part]);
      sums[1][part] += g;
    };
    for (const Segment& run : call.panel.cells.all) {
      const std::byte* from = call.src + row.at[0] + run.at[0];
      int64_t left = run.lanes;
      for (; left >= 2 * float_lanes; left -= 2 * float_lanes, from += 2 * bytes) {
        add(0, from, Lanes<true>());
        add(1, from + bytes, Lanes<true>());
      }
      for (; left > 0; left -= float_lanes, from += bytes)
        add(0, from, Lanes<false>{std::min<int64_t>(left, float_lanes)});
    }
    unrolled<2>([&](int table) TILEWISE_LAMBDA {
      std::byte* const total = arguments.sums.of(call.span, table) + entry;
      store(total, load<float>(total) +
                       hn::GetLane(hn::SumOfLanes(Floats(), sums[table][0] + sums[table][1])));
    });
  }
}

struct SelectLayerNorm {
  template <class T>
  static RowMap::Kernel kernel() {
    return ByBands<LayerNormGradient>::run<T, true>;
  }
};

struct SelectRowSums {
  template <class T>
  static RowMap::Kernel kernel(bool horizontal) {
    return horizontal ? row_sums_of_runs<T> : ByBands<RowSums>::run<T, false>;
  }
};

}  // namespace

RowMap::Kernel select_softmax_gradient(DType dtype, bool horizontal) {
  return select_by_float<SelectRowKernel<ByBands<SoftmaxGradient>>>(dtype, horizontal);
}
RowMap::Kernel select_layer_norm_gradient(DType dtype) {
  return select_by_float<SelectLayerNorm>(dtype);
}
RowMap::Kernel select_row_sums(DType dtype, bool horizontal) {
  return select_by_float<SelectRowSums>(dtype, horizontal);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(select_softmax_gradient);
HWY_EXPORT(select_layer_norm_gradient);
HWY_EXPORT(select_row_sums);

RowMap::Kernel softmax_gradient_kernel(DType dtype, bool horizontal) {
  return HWY_DYNAMIC_DISPATCH(select_softmax_gradient)(dtype, horizontal);
}
RowMap::Kernel layer_norm_gradient_kernel(DType dtype, bool /*horizontal*/) {
  return HWY_DYNAMIC_DISPATCH(select_layer_norm_gradient)(dtype);
}
RowMap::Kernel row_sums_kernel(DType dtype, bool horizontal) {
  return HWY_DYNAMIC_DISPATCH(select_row_sums)(dtype, horizontal);
}

}  // namespace tilewise::cpu
#endif
