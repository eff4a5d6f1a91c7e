// Kernels for short strides: zipping and unzipping 2 to 4 rows, stepped slices, flips and fills.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/copy/shuffle_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/copy/units-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

template <int Count, class D>
HWY_INLINE void load_unzipped(D d, const std::byte* from, hn::Vec<D> (&rows)[Count]) {
  const auto* const typed = reinterpret_cast<const hn::TFromD<D>*>(from);
  if constexpr (Count == 2) hn::LoadInterleaved2(d, typed, rows[0], rows[1]);
  if constexpr (Count == 3) hn::LoadInterleaved3(d, typed, rows[0], rows[1], rows[2]);
  if constexpr (Count == 4) hn::LoadInterleaved4(d, typed, rows[0], rows[1], rows[2], rows[3]);
}

/// The kernels for `Count` interleaved rows.
template <int Count>
struct Interleaved {
  struct Rows : Sized {
    Rows(const Step& step, const std::vector<int64_t>& offsets) : Sized(step) {
      std::copy_n(offsets.begin(), Count, at);
    }
    int64_t at[Count];
  };

  template <class T, int N>
  struct Zip : Rows {
    explicit Zip(const Step& step) : Rows(step, step.src_rows) {}
    HWY_INLINE void operator()(std::byte* to, const std::byte* from, Lookahead& /*ahead*/) const {
      const hn::CappedTag<T, N> d;
      cover<N>(this->length, [&](int64_t i) TILEWISE_LAMBDA {
        hn::Vec<decltype(d)> v[Count];
        for (int k = 0; k < Count; ++k) v[k] = load_vector(d, from + this->at[k] + i * sizeof(T));
        T* const out = reinterpret_cast<T*>(to) + i * Count;
        if constexpr (Count == 2) hn::StoreInterleaved2(v[0], v[1], d, out);
        if constexpr (Count == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, out);
        if constexpr (Count == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], d, out);
      });
    }
  };

  template <class T, int N>
  struct Unzip : Rows {
    explicit Unzip(const Step& step) : Rows(step, step.dst_rows) {}
    HWY_INLINE void operator()(std::byte* to, const std::byte* from, Lookahead& /*ahead*/) const {
      const hn::CappedTag<T, N> d;
      cover<N>(this->length, [&](int64_t i) TILEWISE_LAMBDA {
        hn::Vec<decltype(d)> v[Count];
        load_unzipped(d, from + i * Count * sizeof(T), v);
        for (int k = 0; k < Count; ++k) store_vector(d, to + this->at[k] + i * sizeof(T), v[k]);
      });
    }
  };

  /// Every `Count`th element. It needs `length > N`: the last block is loaded from before its
  /// first element, so as not to read past the end of the source.
  template <class T, int N>
  struct Pick : Sized {
    using Sized::Sized;
    HWY_INLINE void operator()(std::byte* to, const std::byte* from, Lookahead& /*ahead*/) const {
      const hn::CappedTag<T, N> d;
      hn::Vec<decltype(d)> v[Count];
      const int64_t last = length - N;
      for (int64_t i = 0; i < last; i += N) {
        load_unzipped(d, from + i * Count * sizeof(T), v);
        store_vector(d, to + i * sizeof(T), v[0]);
      }
      load_unzipped(d, from + ((last - 1) * Count + 1) * sizeof(T), v);
      store_vector(d, to + last * sizeof(T), v[Count - 1]);
    }
  };
};

/// Every other element. The second load starts one element early and keeps its odd lanes, so it
/// ends on the last element that is wanted.
template <class T, int N>
struct EveryOther : Sized {
  static constexpr bool often_one_vector = true;
  using Sized::Sized;
  HWY_INLINE void operator()(std::byte* to, const std::byte* from, Lookahead& /*ahead*/) const {
    const hn::CappedTag<T, N> d;
    cover<N>(length, [&](int64_t i) TILEWISE_LAMBDA {
      const auto low = load_vector(d, from + 2 * i * sizeof(T));
      const auto high = load_vector(d, from + (2 * i + N - 1) * sizeof(T));
      store_vector(
          d, to + i * sizeof(T),
          hn::ConcatLowerLower(d, hn::ConcatOdd(d, high, high), hn::ConcatEven(d, low, low)));
    });
  }
};

template <class T, int N>
struct Backwards : Sized {
  using Sized::Sized;
  HWY_INLINE void operator()(std::byte* to, const std::byte* from, Lookahead& /*ahead*/) const {
    // Highway 1.0.3 cannot reverse bytes, so they go as pairs that are then swapped.
    using Lane = std::conditional_t<sizeof(T) == 1, std::uint16_t, T>;
    const hn::CappedTag<Lane, N * sizeof(T) / sizeof(Lane)> d;
    cover<N>(length, [&](int64_t i) TILEWISE_LAMBDA {
      auto v = hn::Reverse(d, load_vector(d, from - (i + N - 1) * sizeof(T)));
      if constexpr (sizeof(T) == 1) v = hn::Or(hn::ShiftLeft<8>(v), hn::ShiftRight<8>(v));
      store_vector(d, to + i * sizeof(T), v);
    });
  }
};

template <class T, int N>
struct Splat : Sized {
  using Sized::Sized;
  HWY_INLINE void operator()(std::byte* to, const std::byte* from, Lookahead& /*ahead*/) const {
    const hn::CappedTag<T, N> d;
    const auto v = hn::Set(d, load<T>(from));
    cover<N>(length, [&](int64_t i) TILEWISE_LAMBDA { store_vector(d, to + i * sizeof(T), v); });
  }
};

template <class T>
constexpr int block_lanes = 16 / sizeof(T);

struct SelectGather {
  template <class T>
  static Kernel kernel(int64_t length, int64_t step) {
    constexpr int least = block_lanes<T>;
    if (step == -1) return widest_kernel<Backwards, T, least>(length);
    if (step == 0) return widest_kernel<Splat, T, least>(length);
    if (step == 2) return widest_kernel<EveryOther, T, least>(length);
    if (step == 3) return widest_kernel<Interleaved<3>::Pick, T, least>(length - 1);
    if (step == 4) return widest_kernel<Interleaved<4>::Pick, T, least>(length - 1);
    return nullptr;
  }
};

template <bool Zipping>
struct SelectInterleaved {
  template <class T, int Count = 4>
  static Kernel kernel(int64_t length, int64_t rows) {
    if constexpr (Count < 2) {
      return nullptr;
    } else if (rows != Count) {
      return kernel<T, Count - 1>(length, rows);
    } else if constexpr (Zipping) {
      return widest_kernel<Interleaved<Count>::template Zip, T, block_lanes<T>>(length);
    } else {
      return widest_kernel<Interleaved<Count>::template Unzip, T, block_lanes<T>>(length);
    }
  }
};

}  // namespace

Kernel select_gather(int width, int64_t length, int64_t step) {
  return select_by_width<SelectGather>(width, length, step);
}

Kernel select_zip(int width, int64_t length, int64_t rows) {
  return select_by_width<SelectInterleaved<true>>(width, length, rows);
}

Kernel select_unzip(int width, int64_t length, int64_t rows) {
  return select_by_width<SelectInterleaved<false>>(width, length, rows);
}

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(select_gather);
HWY_EXPORT(select_zip);
HWY_EXPORT(select_unzip);

Kernel gather_kernel(int width, int64_t length, int64_t step) {
  return HWY_DYNAMIC_DISPATCH(select_gather)(width, length, step);
}

Kernel zip_kernel(int width, int64_t length, int64_t rows) {
  return HWY_DYNAMIC_DISPATCH(select_zip)(width, length, rows);
}

Kernel unzip_kernel(int width, int64_t length, int64_t rows) {
  return HWY_DYNAMIC_DISPATCH(select_unzip)(width, length, rows);
}

}  // namespace tilewise::cpu
#endif
