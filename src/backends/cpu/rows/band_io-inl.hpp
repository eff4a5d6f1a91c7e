// What the kernels of a `RowMap` share. Compiled once for each instruction set.

#if defined(TILEWISE_BAND_IO_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TILEWISE_BAND_IO_INL
#undef TILEWISE_BAND_IO_INL
#else
#define TILEWISE_BAND_IO_INL
#endif

#include "backends/cpu/rows/row-inl.hpp"
#include "backends/cpu/rows/row_map.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {

using math::V;

/// What the kernels share for one band: its elements in memory and in the buffer.
template <class T, class AnyBand>
class BandIo {
 public:
  HWY_INLINE BandIo(const AnyBand& band, const PanelCall& call) : band_(band), call_(call) {}

  template <class AnyLanes>
  HWY_INLINE V read(const Segment& cell, AnyLanes lanes, int r) const {
    return lanes.template load<T>(call_.src + band_.row[r].at[0] + cell.at[0]);
  }
  /// From a second source, which lies as the first does but `distance` bytes on.
  template <class AnyLanes>
  HWY_INLINE V read(const Segment& cell, AnyLanes lanes, int r, int64_t distance) const {
    return lanes.template load<T>(call_.src + distance + band_.row[r].at[0] + cell.at[0]);
  }
  HWY_INLINE V kept(std::size_t i, int r) const { return hn::Load(Floats(), place(i, r)); }
  HWY_INLINE V keep(std::size_t i, int r, V values) const {
    hn::Store(values, Floats(), place(i, r));
    return values;
  }

  /// Called for each vector of a pass, these ask for the next band's lines at an even pace.
  HWY_INLINE void fetch_source(const Segment& cell, int r, int64_t distance = 0) const {
    band_.template fetch<T>(call_.src + distance + band_.row[r].at[0] + cell.at[0], 0, r);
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

/// A root and a quotient take several times as long for a whole vector as for one lane.
template <bool SameInAllLanes>
HWY_INLINE V inverse_root(V x) {
  return SameInAllLanes ? splat(1 / std::sqrt(hn::GetLane(x))) : splat(1) / hn::Sqrt(x);
}

/// Reads a band into the buffer, and then gives its values mean 0 and deviation 1.
template <class AnyBand>
struct Standardizer {
  template <class Io>
  HWY_INLINE Standardizer(const AnyBand& band, const Io& io, const PanelCall& call, float eps,
                          bool centred) {
    // Fusion cuts the rows differently, and must not change the result.
    const Moments<AnyBand, true> moments(
        band, call.panel.cells.elements, centred,
        [&](const Segment& cell, auto lanes, std::size_t i, int r) TILEWISE_LAMBDA {
          io.fetch_target(cell, r);
          return io.keep(i, r, io.read(cell, lanes, r));
        },
        [&](const Segment&, auto, std::size_t i, int r) TILEWISE_LAMBDA { return io.kept(i, r); });
    unrolled<AnyBand::rows>([&](int r) TILEWISE_LAMBDA {
      centre[r] = moments.centre[r];
      scale[r] = inverse_root<AnyBand::horizontal>(moments.variance[r] + splat(eps));
      shift[r] = hn::Neg(moments.rest[r] * scale[r]);
    });
  }

  HWY_INLINE V operator()(V x, int r) const {
    return hn::MulAdd(x - centre[r], scale[r], shift[r]);
  }

  typename AnyBand::PerRow centre;
  typename AnyBand::PerRow scale;
  typename AnyBand::PerRow shift;
};

/// The entries of a table for the rows that are a band's lanes.
template <class AnyBand>
HWY_INLINE auto by_row(const AnyBand& band, const PanelCall& call, const std::byte* table) {
  typename AnyBand::PerRow values;
  unrolled<AnyBand::rows>([&](int r) TILEWISE_LAMBDA {
    values[r] = load_floats<float>(Floats(), table + call.table_offset + band.row[r].at[2],
                                   band.row[r].lanes);
  });
  return values;
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
