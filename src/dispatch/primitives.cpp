#include <tilewise/primitives.hpp>

#include "dispatch/op.hpp"

namespace tilewise::primitives {
namespace {

const Op<decltype(copy)> copy_op("copy");
const Op<decltype(generate)> generate_op("generate");

}  // namespace

void copy(std::span<const Transfer> transfers) { copy_op(transfers); }

void generate(const Operand& dst, const Series& series, int64_t first) {
  generate_op(dst, series, first);
}

}  // namespace tilewise::primitives
