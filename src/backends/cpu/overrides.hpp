#pragma once

#include <tilewise/primitives.hpp>

namespace tilewise::cpu {

using primitives::Operand;

bool copy(std::span<const primitives::Transfer> transfers);
bool generate(const Operand& dst, const primitives::Series& series, int64_t first);

}  // namespace tilewise::cpu
