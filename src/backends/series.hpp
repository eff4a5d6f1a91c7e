#pragma once

// The numbers of a `Series`, as functions of the index. They have no branches or library calls, so
// a compiler vectorises a loop over them, and every backend gets the same bits.

#include <tilewise/primitives.hpp>

#include "core/portable.hpp"

#include <bit>
#include <cmath>
#include <numbers>

namespace tilewise::series {

using primitives::Series;
using std::uint32_t;
using std::uint64_t;

/// Philox-4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", 2011).
[[gnu::always_inline]] TILEWISE_PORTABLE inline std::array<uint32_t, 4> philox(uint64_t seed,
                                                                               uint64_t stream,
                                                                               uint64_t counter) {
  auto a = static_cast<uint32_t>(counter);
  auto b = static_cast<uint32_t>(counter >> 32);
  auto c = static_cast<uint32_t>(stream);
  auto d = static_cast<uint32_t>(stream >> 32);
  auto key0 = static_cast<uint32_t>(seed);
  auto key1 = static_cast<uint32_t>(seed >> 32);
#pragma GCC unroll 10
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * a;
    const uint64_t second = uint64_t{0xCD9E8D57} * c;
    a = static_cast<uint32_t>(second >> 32) ^ b ^ key0;
    b = static_cast<uint32_t>(second);
    c = static_cast<uint32_t>(first >> 32) ^ d ^ key1;
    d = static_cast<uint32_t>(first);
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return {a, b, c, d};
}

template <class T>
using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

/// The top `precision` bits as a number in [0, 1).
template <class T>
[[gnu::always_inline]] TILEWISE_PORTABLE inline T unit(Bits<T> bits, int precision) {
  constexpr int digits = std::numeric_limits<T>::digits;
  const Bits<T> kept = bits >> (8 * sizeof(T) - digits) >> (digits - precision)
                                                               << (digits - precision);
  return static_cast<T>(static_cast<std::make_signed_t<Bits<T>>>(kept)) / (Bits<T>{1} << digits);
}

/// The logarithm of a positive normal number: that of a mantissa near 1 by the series of atanh.
template <class T>
[[gnu::always_inline]] TILEWISE_PORTABLE inline T log(T x) {
  using Signed = std::make_signed_t<Bits<T>>;
  constexpr int shift = std::numeric_limits<T>::digits - 1;
  const auto bits = std::bit_cast<Signed>(x);
  const Signed exponent = (bits - std::bit_cast<Signed>(std::numbers::sqrt2_v<T> / 2)) >> shift;
  const T mantissa = std::bit_cast<T>(bits - (exponent << shift));
  const T z = (mantissa - 1) / (mantissa + 1);
  T sum = 0;
#pragma GCC unroll 16
  for (int k = sizeof(T) == 4 ? 9 : 21; k > 0; k -= 2)
    sum = sum * (z * z) + T{2} / static_cast<T>(k);
  return z * sum + static_cast<T>(static_cast<int>(exponent)) * std::numbers::ln2_v<T>;
}

/// The sine of an angle from -pi/2 to pi/2, by its Taylor series.
template <class T>
[[gnu::always_inline]] TILEWISE_PORTABLE inline T sin(T x) {
  T sum = 1;
#pragma GCC unroll 16
  for (int k = sizeof(T) == 4 ? 12 : 22; k > 0; k -= 2) {
    sum = 1 - sum * (x * x) * (T{1} / static_cast<T>(k * (k + 1)));
  }
  return x * sum;
}

/// Two normal numbers by the Box-Muller transform. The angle covers half a turn, and its lowest
/// bit chooses which half.
template <class T>
[[gnu::always_inline]] TILEWISE_PORTABLE inline std::array<T, 2> normal_pair(Bits<T> radius_bits,
                                                                             Bits<T> angle_bits) {
  constexpr int digits = std::numeric_limits<T>::digits;
  constexpr T pi = std::numbers::pi_v<T>;
  const T radius = std::sqrt(-2 * log(1 - unit<T>(radius_bits, digits)));
  const T angle = (unit<T>(angle_bits, digits) - T{0.5}) * pi;
  const T signed_radius =
      std::bit_cast<T>(std::bit_cast<Bits<T>>(radius) ^ (angle_bits << (8 * sizeof(T) - 1)));
  return {radius * sin(angle), signed_radius * sin(pi / 2 - std::abs(angle))};
}

/// One Philox counter gives this many numbers.
template <class T>
inline constexpr int group_size = 16 / sizeof(T);

/// The numbers from index `group * group_size<T>` on.
template <class T, Series::Kind kind>
[[gnu::always_inline]] TILEWISE_PORTABLE inline std::array<T, group_size<T>> random_group(
    const Series& series, int64_t group) {
  const auto [a, b, c, d] = philox(series.seed, series.stream, group);
  const int precision = series.precision;
  if constexpr (sizeof(T) == 8) {
    const uint64_t first = uint64_t{a} << 32 | b;
    const uint64_t second = uint64_t{c} << 32 | d;
    if constexpr (kind == Series::Kind::normal) return normal_pair<T>(first, second);
    return {unit<T>(first, precision), unit<T>(second, precision)};
  } else if constexpr (kind == Series::Kind::normal) {
    const auto [w, x] = normal_pair<T>(a, b);
    const auto [y, z] = normal_pair<T>(c, d);
    return {w, x, y, z};
  } else {
    return {unit<T>(a, precision), unit<T>(b, precision), unit<T>(c, precision),
            unit<T>(d, precision)};
  }
}

template <class T, Series::Kind kind>
[[gnu::always_inline]] inline void write_random(T* out, const Series series, int64_t first,
                                                int64_t count) {
  constexpr int size = group_size<T>;
  const int64_t head = std::min(count, -first & (size - 1));
  const int64_t groups = (count - head) / size;
  for (int64_t group = 0; group < groups; ++group) {
    const auto numbers = random_group<T, kind>(series, (first + head) / size + group);
    for (int i = 0; i < size; ++i) out[head + group * size + i] = numbers[i];
  }
  const int64_t whole = groups * size;
  for (int64_t loose = 0; loose < count - whole; ++loose) {
    const int64_t i = loose < head ? loose : loose + whole;
    out[i] = random_group<T, kind>(series, (first + i) / size)[(first + i) % size];
  }
}

/// Blocks of 128 numbers come from 16 counters, 16 bits each, so that a vector's lanes are
/// counters.
inline constexpr int dropout_lanes = 16;
inline constexpr int dropout_block = 8 * dropout_lanes;

/// The rate in steps of 2^-16. Each series rounds up or down by a draw of its own, so that on the
/// whole the rate is exact, however near 0 or 1 it is.
inline std::int32_t dropout_limit(const Series& series) {
  constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  const auto draw =
      static_cast<double>((series.seed + series.stream) * golden_ratio >> 32) * 0x1p-32;
  return static_cast<std::int32_t>(series.rate * 65536 + draw);
}

/// Number `i` of the eight of one counter, which are `dropout_lanes` apart.
template <class T>
[[gnu::always_inline]] constexpr T dropout_number(const std::array<uint32_t, 4>& words, int i,
                                                  std::int32_t limit) {
  const auto bits = static_cast<std::int32_t>(words[i / 2] >> (i % 2 * 16) & 0xFFFF);
  return bits < limit ? T{0} : T{1};
}

template <class T>
[[gnu::always_inline]] inline void write_dropout(T* out, const Series series, int64_t first,
                                                 int64_t count) {
  constexpr int size = dropout_block;
  const std::int32_t limit = dropout_limit(series);
  for (int64_t start = first / size * size; start < first + count; start += size) {
    T block[size];
    for (int lane = 0; lane < dropout_lanes; ++lane) {
      const auto words = philox(series.seed, series.stream, start / 8 + lane);
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i)
        block[i * dropout_lanes + lane] = dropout_number<T>(words, i, limit);
    }
    const int64_t from = std::max(first, start);
    const int64_t to = std::min(first + count, start + size);
    std::copy(block + (from - start), block + (to - start), out + (from - first));
  }
}

template <class T>
struct Linear {
  // Unsigned, because a step times an index may wrap although the sum fits.
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;

  explicit Linear(const Series& series)
      : start(series.start.as<Wide>()), step(series.step.as<Wide>()) {}
  [[gnu::always_inline]] constexpr T operator()(int64_t index) const {
    return static_cast<T>(start + step * static_cast<Wide>(index));
  }

  Wide start;
  Wide step;
};

template <class T>
[[gnu::always_inline]] inline void write(T* out, const Series& series, int64_t first,
                                         int64_t count) {
  if (series.kind == Series::Kind::linear) {
    const Linear<T> number(series);
    for (int64_t i = 0; i < count; ++i) out[i] = number(first + i);
  } else if constexpr (std::is_floating_point_v<T>) {
    if (series.kind == Series::Kind::dropout) {
      write_dropout(out, series, first, count);
    } else if (series.kind == Series::Kind::uniform) {
      write_random<T, Series::Kind::uniform>(out, series, first, count);
    } else {
      write_random<T, Series::Kind::normal>(out, series, first, count);
    }
  }
}

/// Writes `count` numbers from index `first` on. `dtype` is float32, float64 or int64.
[[gnu::always_inline]] inline void write(std::byte* out, DType dtype, const Series& series,
                                         int64_t first, int64_t count) {
  if (dtype == float32) write(reinterpret_cast<float*>(out), series, first, count);
  if (dtype == float64) write(reinterpret_cast<double*>(out), series, first, count);
  if (dtype == int64) write(reinterpret_cast<int64_t*>(out), series, first, count);
}

}  // namespace tilewise::series
