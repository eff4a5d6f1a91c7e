#pragma once

#include <tilewise/tilewise.hpp>

namespace tilewise::fuzz {

/// How far a float may be from the one expected. Integers must always be equal.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

/// Throws a `Finding` unless the shapes, dtypes and values agree. NaN agrees with NaN.
void require_close(std::string_view what, const Tensor& found, const Tensor& expected,
                   Tolerance tolerance = {});

/// The largest absolute value, or infinity if there is a NaN.
double magnitude(const Tensor& tensor);

}  // namespace tilewise::fuzz
