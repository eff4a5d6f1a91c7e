#pragma once

#include <tilewise/primitives.hpp>

namespace tilewise {

/// A series that no earlier call since `manual_seed` has given.
primitives::Series next_series(primitives::Series::Kind kind);

/// The same, for dropping a share `rate` of elements. A rate of 0 takes no series.
primitives::Series dropout_series(std::string_view op, double rate);

/// Fills `output` in row-major order with numbers that are made as `computed`.
Tensor generate(Tensor output, DType computed, const primitives::Series& series);

}  // namespace tilewise
