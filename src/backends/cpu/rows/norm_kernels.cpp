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

HWY_INLINE V buffered(const float* buffer, std::size_t cell) {
  return hn::Load(Floats(), buffer + cell * float_lanes);
}
HWY_INLINE void buffer_at(float* buffer, std::size_t cell, V values) {
  hn::Store(values, Floats(), buffer + cell * float_lanes);
}

/// Calls `step(cell, parity)` for the cells of a buffer. A sum of many is cut into blocks, at the
/// end of which `flush()` is called.
template <class Step, class Flush>
HWY_INLINE void in_blocks(std::size_t cells, const Step& step, const Flush& flush) {
  constexpr std::size_t block = 64;
  for (std::size_t i = 0; i < cells;) {
    const std::size_t end = std::min(cells, i + block);
    for (; i + 2 <= end; i += 2) {
      step(i, 0);
      step(i + 1, 1);
    }
    if (i < end) step(i++, 0);
    flush();
  }
}

struct Softmax {
  template <class T, bool Horizontal>
  static void run(PanelCall call, const void* arguments) {
    const bool logarithm = *static_cast<const bool*>(arguments);
    const Segments& cells = call.panel.cells;
    float* const buffer = call.buffer;
    Lookahead ahead = call.ahead;
    for (const Segment& row : call.panel.rows.all) {
      const std::byte* const src = call.src + row.at[0];
      std::byte* const dst = call.dst + row.at[1];
      V best[2] = {splat(-math::infinity), splat(-math::infinity)};
      for_each_cell<Horizontal>(
          cells, row,
          [&](const Segment& cell, auto lanes, std::size_t i, auto parity) TILEWISE_LAMBDA {
            const V x = lanes.keep(lanes.template load<T>(src + cell.at[0]), -math::infinity);
            buffer_at(buffer, i, x);
            best[parity] = hn::Max(best[parity], x);
          });
      // A NaN that the maximum has lost comes back in the sum.
      const V largest = row_max<Horizontal>(best);
      V sums[2] = {splat(0), splat(0)};
      V part = splat(0);
      in_blocks(
          cells.all.size(),
          [&](std::size_t i, int /*parity*/) TILEWISE_LAMBDA {
            ahead.fetch_one();
            const V shifted = buffered(buffer, i) - largest;
            const V grown = math::exp_of_small(shifted);
            buffer_at(buffer, i, logarithm ? shifted : grown);
            part += grown;
          },
          [&]() TILEWISE_LAMBDA {
            sums[0] += part;
            part = splat(0);
          });
      const V total = row_sum<Horizontal>(sums);
      const V factor = logarithm ? splat(1) : splat(1) / total;
      const V shift = logarithm ? hn::Neg(math::log(total)) : splat(0);
      for_each_cell<Horizontal>(
          cells, row, [&](const Segment& cell, auto lanes, std::size_t i, auto) TILEWISE_LAMBDA {
            lanes.template store<T>(dst + cell.at[1],
                                    hn::MulAdd(buffered(buffer, i), factor, shift));
          });
    }
  }
};

struct LayerNorm {
  template <class T, bool Horizontal>
  static void run(PanelCall call, const void* untyped) {
    const auto arguments = *static_cast<const LayerNormArguments*>(untyped);
    const Segments& cells = call.panel.cells;
    float* const buffer = call.buffer;
    Lookahead ahead = call.ahead;
    const V share = splat(1 / static_cast<float>(cells.elements));
    for (const Segment& row : call.panel.rows.all) {
      const std::byte* const src = call.src + row.at[0];
      std::byte* const dst = call.dst + row.at[1];
      V sums[2] = {splat(0), splat(0)};
      for_each_cell<Horizontal>(cells, row,
                                [&](const Segment& cell, auto lanes, std::size_t i, auto parity)
                                    TILEWISE_LAMBDA {
                                      const V x = lanes.template load<T>(src + cell.at[0]);
                                      buffer_at(buffer, i, x);
                                      sums[parity] += x;
                                    });
      const V centre = arguments.centred ? row_sum<Horizontal>(sums) * share : splat(0);
      if constexpr (Horizontal) {
        // Lanes past the end become the centre, and so add nothing.
        for (std::size_t i = cells.full_count; i < cells.all.size(); ++i) {
          buffer_at(buffer, i,
                    hn::IfThenElse(hn::FirstN(Floats(), cells.all[i].lanes), buffered(buffer, i),
                                   centre));
        }
      }
      V offsets[2] = {splat(0), splat(0)};
      V squares[2] = {splat(0), splat(0)};
      V all_squares[2] = {splat(0), splat(0)};
      in_blocks(
          cells.all.size(),
          [&](std::size_t i, int parity) TILEWISE_LAMBDA {
            ahead.fetch_one();
            const V centred = buffered(buffer, i) - centre;
            offsets[parity] += centred;
            squares[parity] = hn::MulAdd(centred, centred, squares[parity]);
          },
          [&]() TILEWISE_LAMBDA {
            all_squares[0] += squares[0] + squares[1];
            squares[0] = squares[1] = splat(0);
          });
      // What the float32 centre is short of the mean.
      const V rest = arguments.centred ? row_sum<Horizontal>(offsets) * share : splat(0);
      const V variance = hn::NegMulAdd(rest, rest, row_sum<Horizontal>(all_squares) * share);
      const V scale = splat(1) / hn::Sqrt(math::at_least(variance, 0) + splat(arguments.eps));
      const V shift = hn::Neg(rest * scale);
      for_each_cell<Horizontal>(
          cells, row, [&](const Segment& cell, auto lanes, std::size_t i, auto) TILEWISE_LAMBDA {
            const auto parameter = [&](const std::byte* table) TILEWISE_LAMBDA {
              return Horizontal ? lanes.template load<float>(table + cell.at[2])
                                : splat(load<float>(table + cell.at[2]));
            };
            V y = hn::MulAdd(buffered(buffer, i) - centre, scale, shift);
            if (arguments.bias != nullptr) {
              y = hn::MulAdd(y,
                             arguments.weight != nullptr ? parameter(arguments.weight) : splat(1),
                             parameter(arguments.bias));
            } else if (arguments.weight != nullptr) {
              y *= parameter(arguments.weight);
            }
            lanes.template store<T>(dst + cell.at[1], y);
          });
    }
  }
};

struct Affine {
  template <class T, bool Horizontal>
  static void run(PanelCall call, const void* untyped) {
    const auto arguments = *static_cast<const AffineArguments*>(untyped);
    Lookahead ahead = call.ahead;
    for (const Segment& row : call.panel.rows.all) {
      const auto parameter = [&](const std::byte* table) TILEWISE_LAMBDA {
        const std::byte* const from = table + call.table_offset + row.at[2];
        return Horizontal ? splat(load<float>(from))
                          : load_floats<float>(Floats(), from, row.lanes);
      };
      const V centre = parameter(arguments.centre);
      const V scale = parameter(arguments.scale);
      const V shift = parameter(arguments.shift);
      const std::byte* const src = call.src + row.at[0];
      std::byte* const dst = call.dst + row.at[1];
      for_each_cell<Horizontal>(
          call.panel.cells, row,
          [&](const Segment& cell, auto lanes, std::size_t, auto) TILEWISE_LAMBDA {
            ahead.fetch_one();
            const V x = lanes.template load<T>(src + cell.at[0]);
            lanes.template store<T>(dst + cell.at[1], hn::MulAdd(x - centre, scale, shift));
          });
    }
  }
};

}  // namespace

RowMap::Kernel select_softmax(DType dtype, bool horizontal) {
  return select_by_float<SelectRowKernel<Softmax>>(dtype, horizontal);
}

RowMap::Kernel select_layer_norm(DType dtype, bool horizontal) {
  return select_by_float<SelectRowKernel<LayerNorm>>(dtype, horizontal);
}

RowMap::Kernel select_affine(DType dtype, bool horizontal) {
  return select_by_float<SelectRowKernel<Affine>>(dtype, horizontal);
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
