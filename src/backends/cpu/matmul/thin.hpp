#pragma once

// Products that have too few rows and columns to fill a tile of registers.

#include "backends/cpu/matmul/product.hpp"

namespace tilewise::cpu {

/// Returns whether the product is one of those.
bool run_if_thin(const Product& product, const primitives::Epilogue& epilogue);

}  // namespace tilewise::cpu
