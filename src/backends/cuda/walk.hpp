#pragma once

// Views as a kernel's argument: from a thread's number to each operand's offset, with no division.

#include <tilewise/view.hpp>

#include "core/arithmetic.hpp"
#include "layout/algebra.hpp"
#include "layout/boxes.hpp"

#include <bit>
#include <functional>

namespace tilewise::cuda {

using std::uint32_t;

/// A thread takes this many neighbours at once: 16 bytes of halves.
inline constexpr int lane_count = 8;

/// Divides numbers below 2^31 by a multiplication (Granlund and Montgomery, 1994).
class Divider {
 public:
  Divider() = default;
  explicit Divider(int64_t divisor)
      : divisor_(std::max<int64_t>(divisor, 1)),
        shift_(std::bit_width(divisor_ - 1)),
        magic_((((std::uint64_t{1} << shift_) - divisor_) << 32) / divisor_ + 1) {}

  /// Divides `number`, and returns the remainder.
  constexpr uint32_t take(uint32_t& number) const {
    const auto high = static_cast<uint32_t>(std::uint64_t{number} * magic_ >> 32);
    const uint32_t quotient = (high + number) >> shift_;
    const uint32_t left = number - quotient * divisor_;
    number = quotient;
    return left;
  }

 private:
  uint32_t divisor_;
  uint32_t shift_;
  uint32_t magic_;
};

/// An `Axis` in less than half the room, as all of a kernel's arguments share 4 KiB.
class Term {
 public:
  Term() = default;
  explicit Term(const Axis& axis)
      : top_(axis.strides[2]),
        low_(axis.strides[0]),
        middle_(axis.strides[1]),
        step_(axis.step),
        origin_(axis.origin),
        low_bits_(axis.bits[0]),
        middle_bits_(axis.bits[1]) {}

  constexpr Axis axis(int64_t extent = 1) const {
    return {extent, origin_, step_, {low_, middle_, top_}, {low_bits_, middle_bits_}};
  }
  constexpr int64_t offset(uint32_t index) const {
    return low_bits_ == 0 ? index * top_ : axis().offset(index);
  }

 private:
  int64_t top_;
  std::int32_t low_, middle_, step_;
  std::int16_t origin_;
  std::uint8_t low_bits_, middle_bits_;
};

/// What a walk counts: single elements, or up to `lane_count` neighbours on the last axis.
enum class Unit : std::uint8_t { element, lanes };

/// The views in units, with one axis at least.
struct UnitViews {
  UnitViews(std::span<const View> views, Unit unit);

  JointViews views;
  Ints lane_strides;
  int width = 1;
  /// Of the last axis, in elements.
  int64_t length = 1;
};

/// Takes the axes that `dims` has a bit for out of the views, which then stand at the first index
/// of each. Returns views of those axes, with offsets from there.
JointViews split_off(JointViews& views, std::uint64_t dims);

/// Refuses a row that is too long for a walk to number.
void require_walkable(std::string_view op, int64_t cells);

/// The dim to cut, if a walk of `most_dims` dims cannot hold the views.
std::optional<int> dim_to_cut(std::span<const View> views, Unit unit, int most_dims);

/// Calls `visit` with coalesced parts of the views that a walk can hold. Nearly always, that is
/// one.
void for_each_part(JointViews views, Unit unit, int most_dims,
                   const std::function<void(const JointViews&)>& visit);

/// Numbers the units of up to `N` views of equal extents, in row-major order.
template <int N, int Dims = 6>
class Walk {
 public:
  static constexpr int most_dims = Dims;

  Walk(std::span<const View> views, Unit unit) {
    const UnitViews units(views, unit);
    rank_ = units.views[0].rank();
    count_ = units.views[0].volume();
    width_ = units.width;
    length_ = units.length;
    for (std::size_t k = 0; k < views.size(); ++k) {
      bases_[k] = units.views[k].base;
      lane_strides_[k] = units.lane_strides[k];
      for (int i = 0; i < rank_; ++i) {
        const Axis& axis = units.views[k].axes[rank_ - 1 - i];
        terms_[k][i] = Term(axis);
        if (k == 0) sizes_[i] = Divider(axis.extent);
      }
    }
  }

  constexpr uint32_t count() const { return count_; }

  constexpr int64_t offset(int k, uint32_t unit) const {
    int64_t sum = bases_[k];
    for (int i = 0; i < rank_ - 1; ++i) sum += terms_[k][i].offset(sizes_[i].take(unit));
    return sum + terms_[k][rank_ - 1].offset(unit);
  }

  /// The elements of a unit, and the distance between them.
  constexpr int lanes(uint32_t unit) const {
    const int64_t left = length_ - int64_t{sizes_[0].take(unit)} * width_;
    return left < width_ ? static_cast<int>(left) : width_;
  }
  constexpr int64_t lane_stride(int k) const { return lane_strides_[k]; }

 private:
  int rank_;
  int width_;
  uint32_t count_;
  int64_t length_;
  Divider sizes_[Dims]{};
  int64_t bases_[N]{};
  int64_t lane_strides_[N]{};
  Term terms_[N][Dims]{};
};

}  // namespace tilewise::cuda
