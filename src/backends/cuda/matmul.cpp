// Brings the operands of a product into a form that cuBLASLt takes, with as few copies as it can.

#include "backends/cuda/blas.hpp"
#include "backends/cuda/scratch.hpp"

namespace tilewise::cuda {
namespace {

/// `operand` where it lies, or as a copy in `scratch`.
Matrices matrices_of(const Operand& operand, DType dtype, std::optional<Scratch>& scratch) {
  if (const auto found = Matrices::of(operand); found && operand.dtype == dtype) return *found;
  // A matrix that the whole batch shares is copied once.
  const Ints sizes = operand.view.extents();
  const Ints distinct = without_repeats(operand.view).extents();
  Operand source = operand;
  if (std::all_of(distinct.begin(), distinct.end() - 2, [](int64_t size) { return size == 1; })) {
    while (source.view.rank() > 2) source.view.select(0, 0);
  }
  return *Matrices::of(spread(*scratch.emplace(source, dtype), sizes));
}

/// The dtype that holds both operands exactly, and that the result is no narrower than.
DType operand_type(DType result, DType a, DType b) {
  if (!is_floating_point(result)) return int64;
  if (result == float64 || a == float64 || b == float64) return float64;
  const bool agree = a == (is_block_float(b) ? bfloat16 : b);
  return agree && is_floating_point(a) ? a : float32;
}

}  // namespace

bool matmul(const Operand& dst, const Operand& a, const Operand& b,
            const primitives::Epilogue& epilogue) {
  if (dst.view.volume() == 0) return true;
  const DType dtype = operand_type(dst.dtype, a.dtype, b.dtype);
  const bool activates = !epilogue.activation.code.empty();
  // The bias is what the sum starts from, so it must not be rounded either.
  const bool rounds_once = dst.dtype == dtype && !activates &&
                           (epilogue.bias == nullptr || epilogue.bias->dtype == dtype);
  const DType summed = rounds_once ? dtype : compute_type(dtype);
  const std::optional<Matrices> in_place = Matrices::of(dst);
  const bool is_direct =
      dtype != int64 && summed == dst.dtype && !activates && in_place && !in_place->is_transposed;
  std::optional<Scratch> staged;
  const Operand& sums = is_direct ? dst : *staged.emplace(dst.view.extents(), summed, dst.device());

  const bool is_empty = a.view.volume() == 0;
  if (epilogue.bias != nullptr) {
    copy_one(sums, spread(*epilogue.bias, dst.view.extents()));
  } else if (is_empty || dtype == int64) {
    fill_with_zeros(sums);
  }
  if (dtype == int64) {
    multiply_integers(sums, *Scratch(a, int64), *Scratch(b, int64));
  } else if (!is_empty) {
    std::array<std::optional<Scratch>, 2> copies;
    multiply_floats(dst.device(), *Matrices::of(sums), matrices_of(a, dtype, copies[0]),
                    matrices_of(b, dtype, copies[1]), epilogue.bias != nullptr);
  }
  if (activates) {
    cuda::map(dst, epilogue.activation, {&sums, 1});
  } else if (!is_direct) {
    copy_one(dst, sums);
  }
  epilogue.then.run(dst);
  return true;
}

}  // namespace tilewise::cuda
