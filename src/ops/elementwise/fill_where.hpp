#pragma once

#include <tilewise/ops/logic.hpp>

namespace tilewise {

/// `masked_fill`, with the name that its errors give.
Tensor fill_where(std::string_view op, const Tensor& input, const Tensor& mask, const Value& value,
                  const Out& out);

}  // namespace tilewise
