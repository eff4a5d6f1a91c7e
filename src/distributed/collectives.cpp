#include <tilewise/distributed/collectives.hpp>
#include <tilewise/ops/views.hpp>

#include "distributed/exchange.hpp"
#include "distributed/fold.hpp"
#include "distributed/shards.hpp"
#include "distributed/staging.hpp"
#include "distributed/world.hpp"
#include "ops/support.hpp"

namespace tilewise::distributed {
namespace {

void require_fitting(std::string_view op, ReduceOp reduction, DType dtype) {
  if (reduction == ReduceOp::mean && !is_floating_point(dtype))
    fail<TypeError>(op, "a mean needs a floating-point dtype, not {}", name(dtype));
}

Ints checked_sizes(std::string_view op, const Shape& shape, int dim,
                   const std::optional<Ints>& given) {
  if (!given) return shard_sizes(shape[dim], world_size());
  if (std::ssize(*given) != world_size() || std::ranges::min(*given) < 0 ||
      total(*given) != shape[dim]) {
    fail(op, "sizes {} must share out the {} indices in dim {} of shape {} among {} processes",
         text(*given), shape[dim], dim, text(shape), world_size());
  }
  return *given;
}

/// From the sizes that this process sends to each, those that it gets from each.
Ints sizes_arriving(Ints leaving) {
  Ints arriving = leaving;
  const auto one_each = [](Ints& sizes) {
    std::vector<Bytes> places;
    for (int64_t& size : sizes) places.push_back(std::as_writable_bytes(std::span(&size, 1)));
    return places;
  };
  transport().exchange(one_each(leaving), one_each(arriving));
  return arriving;
}

}  // namespace

void barrier() {
  collective("barrier", [] { return Terms{}; }, [](const Ints& /*sizes*/) {});
}

Tensor broadcast(const Tensor& input, int64_t src) {
  constexpr std::string_view op = "broadcast";
  const auto check = [&] {
    if (src < 0 || src >= world_size())
      fail(op, "src must be a process from 0 to {}, not {}", world_size() - 1, src);
    return Terms{fmt::format("{}, src={}", described(input), src)};
  };
  return staged_collective(op, input, bfloat16, check, [&](const Tensor& values, const Ints&) {
    Tensor result = new_like(op, values, values.shape().sizes());
    spread(values, result, src);
    return result;
  });
}

Tensor all_reduce(const Tensor& input, ReduceOp op) {
  constexpr std::string_view call = "all_reduce";
  const auto check = [&] {
    require_fitting(call, op, input.dtype());
    return Terms{fmt::format("{}, op={}", described(input), name(op))};
  };
  return staged_collective(call, input, float32, check, [&](const Tensor& values, const Ints&) {
    Tensor result = new_like(call, values, values.shape().sizes());
    fold_everywhere(values, result, op);
    return result;
  });
}

Tensor all_gather(const Tensor& input, int64_t dim) {
  constexpr std::string_view op = "all_gather";
  const auto check = [&] {
    dim = resolve_existing_dim(op, input.shape(), dim);
    return Terms{fmt::format("{}, dim={}", described(input, dim), dim), input.shape()[dim]};
  };
  return staged_collective(
      op, input, bfloat16, check, [&](const Tensor& values, const Ints& sizes) {
        Tensor result = new_like(op, values, resized(values.shape(), dim, total(sizes)));
        exchange_and_place(Tensors(sizes.size(), values), split(result, sizes, dim));
        return result;
      });
}

Tensor reduce_scatter(const Tensor& input, int64_t dim, ReduceOp op,
                      const std::optional<Ints>& sizes) {
  constexpr std::string_view call = "reduce_scatter";
  Ints shares;
  const auto check = [&] {
    require_fitting(call, op, input.dtype());
    dim = resolve_existing_dim(call, input.shape(), dim);
    shares = checked_sizes(call, input.shape(), dim, sizes);
    return Terms{
        fmt::format("{}, dim={}, op={}, sizes={}", described(input), dim, name(op), text(shares))};
  };
  return staged_collective(call, input, float32, check, [&](const Tensor& values, const Ints&) {
    Tensor result = new_like(call, values, resized(values.shape(), dim, shares[rank()]));
    exchange_and_fold(split(values, shares, dim), result, op);
    return result;
  });
}

Tensor all_to_all(const Tensor& input, int64_t split_dim, int64_t cat_dim,
                  const std::optional<Ints>& sizes) {
  constexpr std::string_view op = "all_to_all";
  Ints shares;
  const auto check = [&] {
    split_dim = resolve_existing_dim(op, input.shape(), split_dim);
    cat_dim = resolve_existing_dim(op, input.shape(), cat_dim);
    shares = checked_sizes(op, input.shape(), split_dim, sizes);
    std::string words =
        fmt::format("{}, split_dim={}, cat_dim={}", described(input, cat_dim), split_dim, cat_dim);
    if (split_dim != cat_dim) words += ", sizes=" + text(shares);
    return Terms{words, input.shape()[cat_dim]};
  };
  return staged_collective(op, input, bfloat16, check, [&](const Tensor& values, const Ints& own) {
    const Tensors outgoing = split(values, shares, split_dim);
    const Ints arriving = split_dim == cat_dim ? sizes_arriving(shares) : own;
    Tensor result =
        new_like(op, values, resized(outgoing[rank()].shape(), cat_dim, total(arriving)));
    exchange_and_place(outgoing, split(result, arriving, cat_dim));
    return result;
  });
}

}  // namespace tilewise::distributed
