#include <tilewise/distributed/collectives.hpp>
#include <tilewise/distributed/sharded_tensor.hpp>
#include <tilewise/ops/creation.hpp>
#include <tilewise/ops/views.hpp>

#include "distributed/exchange.hpp"
#include "distributed/shards.hpp"
#include "distributed/staging.hpp"
#include "ops/support.hpp"

namespace tilewise::distributed {
namespace {

Placement resolved(std::string_view op, const Shape& shape, Placement dim) {
  return dim ? Placement(resolve_existing_dim(op, shape, *dim)) : replicated;
}

std::string words_for(Placement dim) { return dim ? std::to_string(*dim) : "none"; }

/// Which part of a tensor each process holds.
struct Ownership {
  static Ownership even(const Shape& shape, Placement dim) {
    return {dim, dim ? shard_sizes(shape[*dim], world_size()) : Ints{}};
  }

  Ints local_sizes(const Shape& shape) const {
    return dim ? resized(shape, *dim, sizes[rank()]) : shape.sizes();
  }

  /// Of `local`, which this process holds, the part that `process` holds under `other`.
  Tensor overlap(const Tensor& local, const Ownership& other, int64_t process) const {
    if (!other.dim) return local;
    const Range theirs = range_among(other.sizes, process);
    const Range part = dim == other.dim ? part_within(range_among(sizes, rank()), theirs) : theirs;
    return narrow(local, *other.dim, part.start, part.size);
  }

  Tensors overlaps(const Tensor& local, const Ownership& other) const {
    Tensors parts;
    for (int64_t i = 0; i < world_size(); ++i) parts.push_back(overlap(local, other, i));
    return parts;
  }

  Placement dim;
  Ints sizes;
};

}  // namespace

ShardedTensor::ShardedTensor(Tensor local, Placement dim, const Ints& sizes)
    : local_(std::move(local)),
      dim_(dim),
      sizes_(sizes),
      shape_(dim ? resized(local_.shape(), *dim, total(sizes)) : local_.shape().sizes()) {}

ShardedTensor ShardedTensor::from_local(const Tensor& local, Placement dim) {
  constexpr std::string_view op = "from_local";
  const auto check = [&] {
    dim = resolved(op, local.shape(), dim);
    return Terms{fmt::format("{}, dim={}", described(local, dim), words_for(dim)),
                 dim ? local.shape()[*dim] : 0};
  };
  Ints sizes;
  collective(op, check, [&](const Ints& each) { sizes = dim ? each : Ints{}; });
  return {local, dim, sizes};
}

ShardedTensor ShardedTensor::from_whole(const Tensor& whole, Placement dim) {
  const Ownership target =
      Ownership::even(whole.shape(), resolved("from_whole", whole.shape(), dim));
  return {Ownership{}.overlap(whole.detach(), target, rank()).clone(), target.dim, target.sizes};
}

Tensor ShardedTensor::outline() const { return expand(empty({}, Device::cpu()), shape_.sizes()); }

ShardedTensor ShardedTensor::permute(const Ints& dims) const {
  tilewise::permute(outline(), dims);
  const Ints order = resolve_dims("permute", shape_, dims);
  return {tilewise::permute(local_, dims),
          dim_ ? Placement(std::ranges::find(order, *dim_) - order.begin()) : replicated, sizes_};
}

ShardedTensor ShardedTensor::narrow(int64_t dim, int64_t start, int64_t length) const {
  tilewise::narrow(outline(), dim, start, length);
  if (resolved("narrow", shape_, dim) != dim_)
    return {tilewise::narrow(local_, dim, start, length), dim_, sizes_};
  const Range kept{start < 0 ? start + shape_[dim] : start, length};
  Ints sizes;
  for (int64_t i = 0; i < world_size(); ++i)
    sizes.push_back(part_within(range_among(sizes_, i), kept).size);
  const Range own = part_within(range_among(sizes_, rank()), kept);
  return {tilewise::narrow(local_, dim, own.start, own.size), dim_, sizes};
}

std::vector<ShardedTensor> ShardedTensor::pieces_like(const Tensors& pieces, int64_t dim) const {
  std::vector<ShardedTensor> results;
  int64_t start = 0;
  for (const Tensor& piece : pieces) {
    results.push_back(narrow(dim, start, piece.shape()[dim]));
    start += piece.shape()[dim];
  }
  return results;
}

std::vector<ShardedTensor> ShardedTensor::split(int64_t size, int64_t dim) const {
  return pieces_like(tilewise::split(outline(), size, dim), dim);
}

std::vector<ShardedTensor> ShardedTensor::split(const Ints& sizes, int64_t dim) const {
  return pieces_like(tilewise::split(outline(), sizes, dim), dim);
}

ShardedTensor ShardedTensor::reshard(Placement dim) const {
  constexpr std::string_view op = "reshard";
  const Ownership source{dim_, sizes_};
  Ownership target;
  const auto check = [&] {
    target = Ownership::even(shape_, resolved(op, shape_, dim));
    return Terms{fmt::format("{} in shards of {}, dim={}", described(local_, dim_), text(sizes_),
                             words_for(target.dim))};
  };
  const auto move = [&](const Tensor& values, const Ints& /*sizes*/) {
    if (!dim_) return source.overlap(values, target, rank()).clone();
    Tensor result = new_like(op, values, target.local_sizes(shape_));
    exchange_and_place(source.overlaps(values, target), target.overlaps(result, source));
    return result;
  };
  Tensor local = staged_collective(op, local_, bfloat16, check, move);
  return {std::move(local), target.dim, target.sizes};
}

}  // namespace tilewise::distributed
