#pragma once

// How the results of two parts of a reduction make the result of both. Every backend shares this.

#include <tilewise/primitives.hpp>

#include "core/cast.hpp"

#include <cmath>

namespace tilewise {

using primitives::Reduction;

/// The dtype that a reduction's elements have after its prologue.
inline DType reduced_type(const Reduction& reduction, DType source) {
  return reduction.prologue.code.empty() ? source : reduction.prologue.code.back().result;
}

constexpr DType accumulator_type(DType dtype) {
  if (is_floating_point(dtype)) return float64;
  return dtype == uint64 ? uint64 : int64;
}

/// A result is a pair: `first` of the accumulator type `T`, and `second`.
template <Reduction::Kind kind_, class T>
struct Reducer {
  using enum Reduction::Kind;
  using Limits = std::numeric_limits<T>;
  static constexpr Reduction::Kind kind = kind_;
  static constexpr bool indexes = kind == argmax || kind == argmin;
  static constexpr bool seeks_max = kind == max || kind == argmax || kind == exp_sum;
  static constexpr bool seeks_min = kind == min || kind == argmin;
  using First = T;
  using Second = std::conditional_t<indexes, int64_t, double>;

  /// The result of no elements.
  static constexpr T no_first() {
    if (seeks_max) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    if (seeks_min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
    return kind == product ? 1 : 0;
  }
  static constexpr Second no_second() { return indexes ? std::numeric_limits<Second>::max() : 0; }

  /// Adds a part of `added` elements to a result of `count`.
  [[gnu::always_inline]] TILEWISE_PORTABLE static void merge(T& first, Second& second, double count,
                                                             T other, Second other_second,
                                                             double added) {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
    if constexpr (kind == sum) {
      first = static_cast<T>(static_cast<Wrapping>(first) + static_cast<Wrapping>(other));
    } else if constexpr (kind == product) {
      first = static_cast<T>(static_cast<Wrapping>(first) * static_cast<Wrapping>(other));
    } else if constexpr (kind == moments) {
      // Chan, Golub and LeVeque's update.
      const T gap = other - first;
      const double share = added / (count + added);
      first += gap * share;
      second += other_second + gap * (gap * (count * share));
    } else {
      const bool better =
          (seeks_max ? other > first : other < first) || (is_nan(other) && !is_nan(first));
      if constexpr (indexes) {
        const bool ties = other == first || (is_nan(other) && is_nan(first));
        second = better || (ties && other_second < second) ? other_second : second;
      } else if constexpr (kind == exp_sum) {
        const double shrink = other == first ? 1 : std::exp(-std::abs(other - first));
        second = better ? second * shrink + other_second : second + other_second * shrink;
      }
      first = better ? other : first;
    }
  }

  [[gnu::always_inline]] TILEWISE_PORTABLE static void add(T& first, Second& second, double count,
                                                           T element, int64_t index) {
    merge(first, second, count, element,
          static_cast<Second>(indexes ? index : int64_t{kind == exp_sum}), 1);
  }

  [[gnu::always_inline]] TILEWISE_PORTABLE static void finish(T& first, Second& second,
                                                              double divisor) {
    if constexpr (kind == sum && std::is_floating_point_v<T>) first /= divisor;
    if constexpr (kind == moments) second /= divisor;
  }
};

/// Calls `visitor.operator()<Reducer<kind, T>>()`. Moments and exponentials are for float64 only.
template <int Kind = 0, class Visitor>
decltype(auto) visit_reducer(Reduction::Kind kind, DType accumulator, const Visitor& visitor) {
  constexpr auto candidate = static_cast<Reduction::Kind>(Kind);
  if constexpr (candidate != Reduction::Kind::exp_sum) {
    if (kind != candidate) return visit_reducer<Kind + 1>(kind, accumulator, visitor);
  }
  if constexpr (candidate < Reduction::Kind::moments) {
    if (accumulator == int64) return visitor.template operator()<Reducer<candidate, int64_t>>();
    if (accumulator == uint64)
      return visitor.template operator()<Reducer<candidate, std::uint64_t>>();
  }
  return visitor.template operator()<Reducer<candidate, double>>();
}

}  // namespace tilewise
