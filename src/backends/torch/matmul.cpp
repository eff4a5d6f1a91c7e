#include "backends/torch/call.hpp"
#include "backends/torch/overrides.hpp"
#include "backends/torch/staged.hpp"
#include "core/parallel.hpp"
#include "layout/algebra.hpp"

namespace tilewise::aten {
namespace {

using primitives::Epilogue;

/// Multiply-adds that take about as long as a byte of traffic.
constexpr int64_t terms_per_byte = 4;

/// ATen cuts the depth into blocks only for a result with about this many rows and columns.
constexpr int64_t fewest_blocked = 32;

bool would_drift(const Operand& dst, int64_t depth) {
  const auto sides = std::span(dst.view.axes).last(2);
  return is_floating_point(dst.dtype) && depth > longest_plain_sum &&
         std::min(sides[0].extent, sides[1].extent) < fewest_blocked;
}

/// `operand` with its first dims as one, so that it has `rank` dims, if they merge.
std::optional<Operand> merged(const Operand& operand, int rank) {
  const Ints extents = operand.view.extents();
  Ints sizes(extents.end() - (rank - 1), extents.end());
  sizes.insert_at(0, operand.view.volume() / Shape(sizes).volume());
  const std::optional<View> view = reshape_view(operand.view, sizes, false);
  if (!view) return std::nullopt;
  return Operand(*operand.storage, operand.dtype, *view);
}

/// One product of all the rows, if every matrix of `b` is the same.
bool multiply_rows(const Operand& dst, const Operand& a, Operand b, const Operand* bias) {
  auto& axes = b.view.axes;
  while (axes.size() > 2 && axes[0].stride() == 0) axes.erase_at(0);
  const std::optional<Operand> out = merged(dst, 2);
  const std::optional<Operand> rows = merged(a, 2);
  if (axes.size() > 2 || !out || !rows) return false;
  if (bias == nullptr) {
    call({"aten::mm", "out"}, *rows, b, *out);
  } else {
    std::swap(axes[0], axes[1]);
    call({"aten::linear", "out"}, *rows, b, std::optional(*bias), *out);
  }
  return true;
}

bool multiply_batches(const Operand& dst, const Operand& a, const Operand& b) {
  const std::optional<Operand> out = merged(dst, 3);
  const std::optional<Operand> left = merged(a, 3);
  const std::optional<Operand> right = merged(b, 3);
  if (!out || !left || !right) return false;
  call({"aten::bmm", "out"}, *left, *right, *out);
  return true;
}

bool multiply(const Operand& dst, const Operand& a, const Operand& b, const Epilogue& epilogue) {
  for (const Operand* operand : {&dst, &a, &b, epilogue.bias}) {
    if (operand != nullptr && (operand->dtype != dst.dtype || !can_view(*operand))) return false;
  }
  // An activation needs the sums before they are rounded.
  const bool activates = !epilogue.activation.code.empty();
  if (activates && compute_type(dst.dtype) != dst.dtype) return false;
  const int64_t depth = a.view.axes.back().extent;
  if (would_drift(dst, depth)) return false;
  const LongCall long_call(bytes_of(dst) +
                           dst.view.volume() * std::min(depth / terms_per_byte, parallel_bytes));
  if (!multiply_rows(dst, a, b, epilogue.bias) &&
      (epilogue.bias != nullptr || !multiply_batches(dst, a, b))) {
    return false;
  }
  if (activates) primitives::map(dst, epilogue.activation, {&dst, 1});
  return true;
}

}  // namespace

bool matmul(const Operand& dst, const Operand& a, const Operand& b, const Epilogue& epilogue) {
  const bool done = multiply(dst, a, b, epilogue) ||
                    (epilogue.then && cpu::matmul(dst, a, b, {epilogue.bias, epilogue.activation}));
  if (done) epilogue.then.run(dst);
  return done;
}

}  // namespace tilewise::aten
