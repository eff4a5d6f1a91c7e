#pragma once

#include <tilewise/dtype.hpp>

#include <concepts>
#include <limits>
#include <variant>

namespace tilewise {

/// One number, held without loss: an integer never passes through a double.
class Scalar {
 public:
  /// `uint64_t` holds only the values above `int64_t`'s range.
  using Value = std::variant<bool, std::int64_t, std::uint64_t, double>;

  Scalar(bool value) : value_(value) {}
  Scalar(BFloat16 value) : Scalar(static_cast<float>(value)) {}
  Scalar(Float16 value) : Scalar(static_cast<float>(value)) {}
  Scalar(std::floating_point auto value) : value_(static_cast<double>(value)) {}
  Scalar(std::signed_integral auto value) : value_(static_cast<std::int64_t>(value)) {}
  Scalar(std::unsigned_integral auto value) : value_(static_cast<std::int64_t>(value)) {
    if (std::get<std::int64_t>(value_) < 0) value_ = static_cast<std::uint64_t>(value);
  }

  const Value& value() const { return value_; }
  bool is_floating_point() const { return std::holds_alternative<double>(value_); }

  /// The dtype of a tensor made from this number alone: bool, int64, uint64 or float32.
  DType default_dtype() const {
    constexpr std::array dtypes{bool_, int64, uint64, float32};
    return dtypes[value_.index()];
  }

  /// The value as a `static_cast` gives it.
  template <class T>
  T as() const {
    return std::visit([](auto value) { return static_cast<T>(value); }, value_);
  }

 private:
  Value value_;
};

std::ostream& operator<<(std::ostream& out, const Scalar& scalar);

}  // namespace tilewise
