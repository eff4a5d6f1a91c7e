#include "backends/cpu/matmul/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/matmul/kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/rows/row-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

// With 32 registers a tile has 24 vectors of sums, and with 16 it has 12.
constexpr int tile_vectors = HWY_MAX_BYTES == 64 || HWY_ARCH_ARM ? 4 : 2;

template <class T, class D>
HWY_INLINE hn::Vec<D> load_operand(D d, const std::byte* from) {
  if constexpr (sizeof(T) == 8) {
    return load_vector(d, from);
  } else {
    return load_floats<T>(d, from);
  }
}

template <class Sum, class T, int Rows, int Vectors, bool Streams>
void multiply_tile(const TileCall& call) {
  const hn::ScalableTag<Sum> d;
  hn::Vec<decltype(d)> sums[Rows][Vectors];
  const std::byte* a[Rows];
#pragma GCC unroll 6
  for (int r = 0; r < Rows; ++r) {
    a[r] = call.a + r * call.a_stride;
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      sums[r][v] = hn::Zero(d);
      __builtin_prefetch(call.c + r * call.c_stride + v * HWY_MAX_BYTES, 1);
    }
  }
  const auto b = call.b;
  const int64_t b_stride = call.b_stride;
  const int64_t b_ahead = call.b_ahead;
  const int64_t end = call.depth * sizeof(Sum);
#pragma GCC unroll 2
  for (int64_t k = 0, row = 0; k < end; k += sizeof(Sum), row += b_stride) {
    hn::Vec<decltype(d)> columns[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      // Packed columns follow each other, which saves the registers of their addresses.
      const std::byte* const from = Streams ? b[v] + row : b[0] + row + v * HWY_MAX_BYTES;
      columns[v] = load_operand<T>(d, from);
      if (Streams) __builtin_prefetch(from + b_ahead);
    }
#pragma GCC unroll 6
    for (int r = 0; r < Rows; ++r) {
      const auto factor = hn::Set(d, load<Sum>(a[r] + k));
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[r][v] = hn::MulAdd(factor, columns[v], sums[r][v]);
    }
  }
  std::byte* const c = call.c;
  const int64_t c_stride = call.c_stride;
  const bool adds = call.adds;
#pragma GCC unroll 6
  for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      std::byte* const to = c + r * c_stride + v * HWY_MAX_BYTES;
      store_vector(d, to, adds ? sums[r][v] + load_vector(d, to) : sums[r][v]);
    }
  }
}

/// Highway 1.0.3 cannot multiply 64-bit integers, so this is left to the compiler.
template <int Rows, int Vectors>
void multiply_integer_tile(const TileCall& call) {
  constexpr int columns = Vectors * max_lanes<std::uint64_t>;
  for (int r = 0; r < Rows; ++r) {
    std::uint64_t sums[columns] = {};
    std::byte* const c = call.c + r * call.c_stride;
    if (call.adds) std::memcpy(sums, c, sizeof(sums));
    for (int64_t k = 0; k < call.depth; ++k) {
      const auto factor = load<std::uint64_t>(call.a + r * call.a_stride + 8 * k);
      for (int i = 0; i < columns; ++i)
        sums[i] += factor * load<std::uint64_t>(call.b[0] + k * call.b_stride + 8 * i);
    }
    std::memcpy(c, sums, sizeof(sums));
  }
}

template <class T, int Rows>
void multiply_dots(const DotCall& call) {
  constexpr int columns = DotCall::columns;
  FloatVec sums[Rows][columns];
  for (auto& row : sums) {
    for (FloatVec& sum : row) sum = splat(0);
  }
  const auto b = call.b;
  const auto step = [&](const Segment& segment, auto lanes) TILEWISE_LAMBDA {
    FloatVec factors[Rows];
    for (int r = 0; r < Rows; ++r)
      factors[r] = lanes.template load<float>(call.a + r * call.a_stride + segment.at[1]);
#pragma GCC unroll 4
    for (int i = 0; i < columns; ++i) {
      const FloatVec column = lanes.template load<T>(b[i] + segment.at[0]);
      __builtin_prefetch(b[i] + segment.at[0] + call.b_ahead);
#pragma GCC unroll 4
      for (int r = 0; r < Rows; ++r) sums[r][i] = hn::MulAdd(factors[r], column, sums[r][i]);
    }
  };
  for (const Segment& segment : call.depth->full()) step(segment, Lanes<true>());
  for (const Segment& segment : call.depth->partial()) step(segment, Lanes<false>{segment.lanes});
#pragma GCC unroll 4
  for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
    for (int i = 0; i < columns; ++i) {
      std::byte* const to = call.c + r * call.c_stride + 4 * i;
      store(to,
            hn::GetLane(hn::SumOfLanes(Floats(), sums[r][i])) + (call.adds ? load<float>(to) : 0));
    }
  }
}

template <class Sum, class T, int Index = 0>
void add_kernels(MatmulKernels& kernels) {
  constexpr int rows = Index / tile_vectors + 1;
  constexpr int vectors = Index % tile_vectors + 1;
  if constexpr (std::is_integral_v<Sum>) {
    kernels.tiles[rows - 1][vectors - 1] = multiply_integer_tile<rows, vectors>;
  } else {
    kernels.tiles[rows - 1][vectors - 1] = multiply_tile<Sum, Sum, rows, vectors, false>;
  }
  if constexpr (std::is_same_v<Sum, float> && vectors == tile_vectors) {
    kernels.streaming_tiles[rows - 1] = multiply_tile<Sum, T, rows, vectors, true>;
    if constexpr (rows <= DotCall::most_rows) kernels.dots[rows - 1] = multiply_dots<T, rows>;
  }
  if constexpr (Index + 1 < tile_rows * tile_vectors) add_kernels<Sum, T, Index + 1>(kernels);
}

template <class Sum, class T>
const MatmulKernels* kernels_for() {
  static const MatmulKernels kernels = [] {
    MatmulKernels made{.lanes = max_lanes<Sum>, .tile_vectors = tile_vectors};
    add_kernels<Sum, T>(made);
    return made;
  }();
  return &kernels;
}

struct SelectFloat {
  template <class T>
  static const MatmulKernels* kernel() {
    return kernels_for<float, T>();
  }
};

}  // namespace

const MatmulKernels* select_matmul(DType b) {
  if (b == float64) return kernels_for<double, double>();
  if (!is_floating_point(b)) return kernels_for<std::uint64_t, std::uint64_t>();
  return select_by_float<SelectFloat>(b);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(select_matmul);

const MatmulKernels& matmul_kernels(DType b) { return *HWY_DYNAMIC_DISPATCH(select_matmul)(b); }

}  // namespace tilewise::cpu
#endif
