#pragma once

#include <tilewise/shape.hpp>

#include <optional>
#include <variant>

namespace tilewise {

/// Python's `start:stop:step`. `Slice{}` takes a whole dim.
struct Slice {
  std::optional<int64_t> start = std::nullopt;
  std::optional<int64_t> stop = std::nullopt;
  int64_t step = 1;
};

/// Python's `...`: as many whole dims as the other indices leave.
inline constexpr struct Ellipsis {
} ellipsis;

/// Python's `None`: a new dim of size 1.
inline constexpr struct NewAxis {
} newaxis;

using Index = std::variant<int64_t, Slice, Ellipsis, NewAxis>;

}  // namespace tilewise
