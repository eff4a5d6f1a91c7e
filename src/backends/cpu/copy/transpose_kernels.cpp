// Square block transposes in registers.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/copy/transpose_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/copy/units-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

/// Transposes `Count` rows within each 128-bit block: perfect shuffles, one for each index bit.
template <int Count, class D>
HWY_INLINE void transpose_in_blocks(D d, hn::Vec<D>* rows) {
#pragma GCC unroll 4
  for (int bit = 1; bit < Count; bit *= 2) {
    hn::Vec<D> shuffled[Count];
#pragma GCC unroll 16
    for (int i = 0; i < Count / 2; ++i) {
      shuffled[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + Count / 2]);
      shuffled[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + Count / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < Count; ++i) rows[i] = shuffled[i];
  }
}

template <class D>
HWY_INLINE void swap_halves(D d, hn::Vec<D>& low, hn::Vec<D>& high) {
  const auto lower = hn::ConcatLowerLower(d, high, low);
  high = hn::ConcatUpperUpper(d, high, low);
  low = lower;
}

template <class V>
HWY_INLINE void swap_blocks(V& even, V& odd) {
  const V evens = hn::OddEvenBlocks(hn::SwapAdjacentBlocks(odd), even);
  odd = hn::OddEvenBlocks(odd, hn::SwapAdjacentBlocks(even));
  even = evens;
}

template <class T, int N>
class Transpose {
  static constexpr int per_block = std::min<int>(N, 16 / sizeof(T));
  static constexpr int blocks = N / per_block;
  using D = hn::CappedTag<T, N>;
  // Whole blocks move the same for any lane type, and 64-bit lanes have the cheapest blends.
  using Wide = std::conditional_t<(blocks > 1), hn::CappedTag<std::uint64_t, 2 * blocks>, D>;

 public:
  explicit Transpose(const Step& step)
      : dst_rows_(step.dst_rows.data()),
        src_rows_(step.src_rows.data()),
        width_(std::ssize(step.dst_rows)),
        height_(std::ssize(step.src_rows)) {}

  HWY_INLINE void operator()(std::byte* to, const std::byte* from, Lookahead& /*ahead*/) const {
    cover_compactly<N>(width_, [&](int64_t x) TILEWISE_LAMBDA {
      cover_compactly<N>(height_, [&](int64_t y) TILEWISE_LAMBDA {
        square(opaque(to + y * sizeof(T)), opaque(dst_rows_ + x), opaque(from + x * sizeof(T)),
               opaque(src_rows_ + y));
      });
    });
  }

 private:
  static HWY_INLINE void square(std::byte* to, const int64_t* dst_rows, const std::byte* from,
                                const int64_t* src_rows) {
    const D d;
    const Wide wide;
    hn::Vec<D> rows[N];
#pragma GCC unroll 4
    for (int first = 0; first < N; first += per_block) {
#pragma GCC unroll 16
      for (int i = first; i < first + per_block; ++i) rows[i] = load_vector(d, from + src_rows[i]);
      transpose_in_blocks<per_block>(d, rows + first);
    }
#pragma GCC unroll 16
    for (int i = 0; i < per_block; ++i) {
      hn::Vec<Wide> group[blocks];
#pragma GCC unroll 4
      for (int b = 0; b < blocks; ++b) group[b] = hn::BitCast(wide, rows[b * per_block + i]);
      if constexpr (blocks == 2) swap_halves(wide, group[0], group[1]);
      if constexpr (blocks == 4) {
        swap_halves(wide, group[0], group[2]);
        swap_halves(wide, group[1], group[3]);
        swap_blocks(group[0], group[1]);
        swap_blocks(group[2], group[3]);
      }
#pragma GCC unroll 4
      for (int b = 0; b < blocks; ++b) {
        store_vector(wide, to + dst_rows[b * per_block + i], group[b]);
      }
    }
  }

  const int64_t* dst_rows_;
  const int64_t* src_rows_;
  int64_t width_;
  int64_t height_;
};

struct SelectTranspose {
  template <class T>
  static Kernel kernel(int64_t side) {
    // More rows than this would mostly be spilled from the registers.
    return widest_kernel<Transpose, T, 2, std::min(max_lanes<T>, 32)>(side);
  }
};

}  // namespace

Kernel select_transpose(int width, int64_t side) {
  return select_by_width<SelectTranspose>(width, side);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(select_transpose);

Kernel transpose_kernel(int width, int64_t side) {
  return HWY_DYNAMIC_DISPATCH(select_transpose)(width, side);
}

}  // namespace tilewise::cpu
#endif
