#include <tilewise/primitives.hpp>

#include "dispatch/op.hpp"

namespace tilewise::primitives {
namespace {

const Op<decltype(copy)> copy_op("copy");
const Op<decltype(map)> map_op("map");
const Op<decltype(reduce)> reduce_op("reduce");
const Op<decltype(scan)> scan_op("scan");
const Op<decltype(gather)> gather_op("gather");
const Op<decltype(scatter)> scatter_op("scatter");
const Op<decltype(matmul)> matmul_op("matmul");
const Op<decltype(generate)> generate_op("generate");

}  // namespace

void copy(std::span<const Transfer> transfers) { copy_op(transfers); }

void map(const Operand& dst, const Program& program, std::span<const Operand> inputs) {
  map_op(dst, program, inputs);
}

void reduce(const Operand* first, const Operand* second, const Operand& src,
            const Reduction& reduction) {
  reduce_op(first, second, src, reduction);
}

void scan(const Operand& dst, const Operand& src, int dim) { scan_op(dst, src, dim); }

void gather(const Operand& dst, const Indexed& src) { gather_op(dst, src); }

void scatter(const Indexed& dst, const Operand& src, bool accumulate) {
  scatter_op(dst, src, accumulate);
}

void matmul(const Operand& dst, const Operand& a, const Operand& b, const Epilogue& epilogue) {
  matmul_op(dst, a, b, epilogue);
}

void Continuation::run(const Operand& result) const {
  if (program == nullptr) return;
  std::vector<Operand> all{result};
  all.insert(all.end(), inputs.begin(), inputs.end());
  map(result, *program, all);
}

void generate(const Operand& dst, const Series& series, int64_t first) {
  generate_op(dst, series, first);
}

}  // namespace tilewise::primitives
