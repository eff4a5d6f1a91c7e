// Casts of runs. Those among float32, bfloat16 and float16 are written with vectors; the compiler
// vectorises the rest from `cast`.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/copy/cast_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/copy/units-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tilewise::cpu::HWY_NAMESPACE {
namespace {

template <class T>
constexpr bool fits_float = std::is_same_v<T, float> || is_half<T>;

template <class To, class From>
constexpr bool is_fused = fits_float<To> && fits_float<From> && !std::is_same_v<To, From>;

template <class To, class From>
struct FloatCast {
  template <class, int N>
  struct Run : Sized {
    static constexpr bool often_one_vector = true;
    using Sized::Sized;
    HWY_INLINE void operator()(std::byte* to, const std::byte* from, Lookahead& /*ahead*/) const {
      apply<N>(to, from, length);
    }
  };

  template <int N>
  static HWY_INLINE void apply(std::byte* to, const std::byte* from, int64_t length) {
    const hn::CappedTag<float, N> d;
    if (std::is_same_v<To, BFloat16> && N == float_lanes && length >= 2 * N) {
      cover<2 * N>(length, [&](int64_t i) TILEWISE_LAMBDA {
        const auto load_at = [&](int64_t at) TILEWISE_LAMBDA {
          return load_floats<From>(Floats(), from + at * sizeof(From));
        };
        store_vector(hn::ScalableTag<std::uint16_t>(), to + 2 * i,
                     narrow_pair<BFloat16>(Floats(), load_at(i), load_at(i + N)));
      });
      return;
    }
    cover<N>(length, [&](int64_t i) TILEWISE_LAMBDA {
      store_floats<To>(d, to + i * sizeof(To), load_floats<From>(d, from + i * sizeof(From)));
    });
  }
};

template <class To, class From>
HWY_NOINLINE void convert(std::byte* HWY_RESTRICT to, const std::byte* HWY_RESTRICT from,
                          int64_t count) {
  if constexpr (is_fused<To, From>) {
    if (count >= max_lanes<float>) {
      FloatCast<To, From>::template apply<max_lanes<float>>(to, from, count);
    } else {
      FloatCast<To, From>::template apply<1>(to, from, count);
    }
  } else if constexpr (is_half<To> != is_half<From>) {
    // `cast` goes by way of float32, and only the two steps apart have vector forms.
    constexpr int64_t block = 512;
    HWY_ALIGN std::byte floats[4 * block];
    for (int64_t i = 0; i < count; i += block) {
      convert<float, From>(floats, from + i * sizeof(From), std::min(block, count - i));
      convert<To, float>(to + i * sizeof(To), floats, std::min(block, count - i));
    }
  } else {
    for (int64_t i = 0; i < count; ++i) {
      store(to + i * sizeof(To), cast<To>(load<From>(from + i * sizeof(From))));
    }
  }
}

/// A type that takes the same bits from `From` as `To` does, so that fewer loops are compiled.
template <class To, class From>
auto same_bits() {
  if constexpr (std::is_integral_v<To> && std::is_signed_v<To> &&
                (std::is_integral_v<From> || sizeof(To) < 4)) {
    return std::make_unsigned_t<To>();
  } else {
    return To();
  }
}

struct Converted : Sized {
  explicit Converted(const Step& step) : Sized(step), convert(step.convert) {}
  HWY_INLINE void operator()(std::byte* to, const std::byte* from, Lookahead& /*ahead*/) const {
    convert(to, from, length);
  }
  Converter convert;
};

}  // namespace

Converter select_converter(DType to, DType from) {
  return visit_dtype(to, [&]<class To>() {
    return visit_dtype(from, []<class From>() -> Converter {
      return convert<decltype(same_bits<To, From>()), From>;
    });
  });
}

Kernel select_fused_cast(DType to, DType from, int64_t length) {
  return visit_dtype(to, [&]<class To>() {
    return visit_dtype(from, [&]<class From>() -> Kernel {
      if constexpr (is_fused<To, From>) {
        return widest_kernel<FloatCast<To, From>::template Run, float, 1>(length);
      } else {
        return nullptr;
      }
    });
  });
}

Kernel select_converted() { return for_each_unit<Converted>; }

}  // namespace tilewise::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilewise::cpu {

HWY_EXPORT(select_converter);
HWY_EXPORT(select_fused_cast);
HWY_EXPORT(select_converted);

Converter converter(DType to, DType from) {
  return HWY_DYNAMIC_DISPATCH(select_converter)(to, from);
}

Kernel fused_cast_kernel(DType to, DType from, int64_t length) {
  return HWY_DYNAMIC_DISPATCH(select_fused_cast)(to, from, length);
}

Kernel converter_kernel() { return HWY_DYNAMIC_DISPATCH(select_converted)(); }

}  // namespace tilewise::cpu
#endif
