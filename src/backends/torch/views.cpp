// ATen works out a view's sizes, strides and offset, and the result shares our storage.

#include "backends/torch/call.hpp"
#include "backends/torch/overrides.hpp"

namespace tilewise::aten {
namespace {

/// ATen sets no limit, and an expanded dim can be any size.
constexpr int64_t most_chunks = 1 << 16;

Tensor as_view_of(const Tensor& input, const Handle& result) {
  View view = result.view();
  view.base += input.view().base;
  return input.with_view(view);
}

}  // namespace

OptionalTensor narrow(const Tensor& input, int64_t dim, int64_t start, int64_t length) {
  if (length == 0 || !can_view(input)) return std::nullopt;
  Handle result;
  abi().narrow(Handle(input).get(), dim, start, length, result.receiver());
  return as_view_of(input, result);
}

OptionalTensor permute(const Tensor& input, const Ints& dims) {
  if (!can_view(input)) return std::nullopt;
  return as_view_of(input, call({"aten::permute"}, input, dims)[0]);
}

std::optional<Tensors> chunk(const Tensor& input, int64_t chunks, int64_t dim) {
  if (chunks > most_chunks || !can_view(input)) return std::nullopt;
  const std::vector<Handle> results = call_for_list({"aten::chunk"}, input, chunks, dim);
  Tensors pieces;
  pieces.reserve(results.size());
  for (const Handle& result : results) pieces.push_back(as_view_of(input, result));
  return pieces;
}

}  // namespace tilewise::aten
