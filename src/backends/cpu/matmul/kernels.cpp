#include "backends/cpu/matmul/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/matmul/kernels.cpp"
#include <tilewise/program.hpp>

#include <hwy/foreach_target.h>

#include "backends/cpu/rows/row-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

// With 32 registers a tile has 24 vectors of sums, and with 16 it has 12.
constexpr int tile_vectors = HWY_MAX_BYTES == 64 || HWY_ARCH_ARM ? 4 : 2;

/// Two bfloat16 in a float32 lane.
struct Pair;

template <class T, class V>
HWY_INLINE V multiply_add(V a, V b, V sum) {
  if constexpr (std::is_same_v<T, Pair>) {
    // Highway 1.0.3 has no target with this instruction.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  } else if constexpr (std::is_integral_v<T>) {
    return sum + a * b;
  } else {
    return hn::MulAdd(a, b, sum);
  }
}

template <class T, class D>
HWY_INLINE hn::Vec<D> load_operand(D d, const std::byte* from) {
  if constexpr (std::is_same_v<T, hn::TFromD<D>> || std::is_same_v<T, Pair>) {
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
    a[r] = call.a[r];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) sums[r][v] = hn::Zero(d);
  }
  if (call.upcoming != nullptr) {
    unrolled<Rows * Vectors>([&](int i) TILEWISE_LAMBDA {
      __builtin_prefetch(call.c[i / Vectors] + call.c_columns[i % Vectors], 1);
    });
  }
  const auto b = call.b;
  const int64_t b_stride = call.b_stride;
  const int64_t b_ahead = call.b_ahead;
  const int64_t a_step = call.a_step;
  int64_t k = 0;
  int64_t row = 0;
  const auto step = [&]() TILEWISE_LAMBDA {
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
      for (int v = 0; v < Vectors; ++v)
        sums[r][v] = multiply_add<T>(factor, columns[v], sums[r][v]);
    }
    k += a_step;
    row += b_stride;
  };
  for (int64_t first = 0; first < call.depth; first += span_depth) {
    if (call.upcoming != nullptr) {
      for (Upcoming& upcoming : *call.upcoming) upcoming.fetch();
    }
    for (int64_t left = std::min<int64_t>(span_depth, call.depth - first); left > 0; --left) step();
    k += call.a_jumps[first / span_depth & 1];
  }
  const auto c = call.c;
  const int64_t last_bytes = call.last_bytes;
  int64_t columns[Vectors];
  unrolled<Vectors>([&](int v) TILEWISE_LAMBDA { columns[v] = call.c_columns[v]; });
  const auto each = [&](const auto& visit) TILEWISE_LAMBDA {
    unrolled<Rows * Vectors>([&](int i) TILEWISE_LAMBDA {
      visit(sums[i / Vectors][i % Vectors], c[i / Vectors], i % Vectors);
    });
  };
  const auto finish = [&](bool ragged) TILEWISE_LAMBDA {
    const auto read = [&](const std::byte* from, int v) TILEWISE_LAMBDA {
      return ragged && v + 1 == Vectors ? load_prefix(d, from, last_bytes) : load_vector(d, from);
    };
    if (call.adds)
      each([&](auto& sum, std::byte* start, int v)
               TILEWISE_LAMBDA { sum += read(start + columns[v], v); });
    if (const std::byte* const bias = call.bias) {
      each([&](auto& sum, std::byte*, int v)
               TILEWISE_LAMBDA { sum += read(bias + v * HWY_MAX_BYTES, v); });
    }
    each([&](auto& sum, std::byte* start, int v) TILEWISE_LAMBDA {
      ragged&& v + 1 == Vectors ? store_prefix(d, start + columns[v], sum, last_bytes)
                                : store_vector(d, start + columns[v], sum);
    });
  };
  last_bytes == 0 ? finish(false) : finish(true);
}

/// Highway 1.0.3 cannot multiply 64-bit integers, so this is left to the compiler. Its `a` and `c`
/// are row-major.
template <int Rows, int Vectors>
void multiply_integer_tile(const TileCall& call) {
  constexpr int columns = Vectors * max_lanes<std::uint64_t>;
  const int64_t bytes = 8 * columns - (call.last_bytes != 0 ? HWY_MAX_BYTES - call.last_bytes : 0);
  for (int r = 0; r < Rows; ++r) {
    std::uint64_t sums[columns] = {};
    std::byte* const c = call.c[r] + call.c_columns[0];
    if (call.adds) std::memcpy(sums, c, bytes);
    for (int64_t k = 0; k < call.depth; ++k) {
      const auto factor = load<std::uint64_t>(call.a[r] + 8 * k);
      for (int i = 0; i < columns; ++i)
        sums[i] += factor * load<std::uint64_t>(call.b[0] + k * call.b_stride + 8 * i);
    }
    for (int i = 0; call.bias != nullptr && 8 * i < bytes; ++i)
      sums[i] += load<std::uint64_t>(call.bias + 8 * i);
    std::memcpy(c, sums, bytes);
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

template <class T>
float inner_product(const std::byte* a, const std::byte* b, int64_t count) {
  constexpr int chains = 4;
  FloatVec sums[chains]{splat(0), splat(0), splat(0), splat(0)};
  const auto add = [&](FloatVec& sum, int64_t i, auto lanes) TILEWISE_LAMBDA {
    sum = hn::MulAdd(lanes.template load<T>(a + i * sizeof(T)),
                     lanes.template load<T>(b + i * sizeof(T)), sum);
  };
  int64_t i = 0;
  for (; i + chains * float_lanes <= count; i += chains * float_lanes)
    unrolled<chains>([&](int k)
                         TILEWISE_LAMBDA { add(sums[k], i + k * float_lanes, Lanes<true>()); });
  for (; i < count; i += float_lanes)
    add(sums[0], i, Lanes<false>{std::min<int64_t>(float_lanes, count - i)});
  return hn::GetLane(hn::SumOfLanes(Floats(), (sums[0] + sums[1]) + (sums[2] + sums[3])));
}

template <class Sum, class T, int Index = 0>
void add_kernels(MatmulKernels& kernels) {
  constexpr int rows = Index / tile_vectors + 1;
  constexpr int vectors = Index % tile_vectors + 1;
  constexpr bool in_pairs = std::is_same_v<T, Pair>;
  if constexpr (std::is_same_v<Sum, std::uint64_t>) {
    kernels.tiles[rows - 1][vectors - 1] = multiply_integer_tile<rows, vectors>;
  } else {
    kernels.tiles[rows - 1][vectors - 1] =
        multiply_tile<Sum, std::conditional_t<in_pairs, T, Sum>, rows, vectors, false>;
  }
  if constexpr (std::is_same_v<Sum, float> && !in_pairs && vectors == tile_vectors) {
    kernels.streaming_tiles[rows - 1] = multiply_tile<Sum, T, rows, vectors, true>;
    kernels.inner_product = inner_product<T>;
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
  if (compute_type(b) == int32) return kernels_for<std::uint32_t, std::uint32_t>();
  if (!is_floating_point(b)) return kernels_for<std::uint64_t, std::uint64_t>();
  return select_by_float<SelectFloat>(b);
}

const MatmulKernels* select_pairs() {
#if HWY_ARCH_X86 && HWY_MAX_BYTES == 64
  // Intel's cores have the instruction too, but at no more than the rate of float32.
  if (__builtin_cpu_is("amd") && __builtin_cpu_supports("avx512bf16"))
    return kernels_for<float, Pair>();
#endif
  return nullptr;
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(select_matmul);
HWY_EXPORT(select_pairs);

const MatmulKernels& matmul_kernels(DType b) { return *HWY_DYNAMIC_DISPATCH(select_matmul)(b); }
const MatmulKernels* pair_kernels() { return HWY_DYNAMIC_DISPATCH(select_pairs)(); }

}  // namespace tilewise::cpu
#endif
