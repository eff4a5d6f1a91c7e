#pragma once

#include <tilewise/distributed/sharding.hpp>
#include <tilewise/tensor.hpp>

namespace tilewise::distributed {

/// A grid of owners inside one process, as TT-NN's mesh of devices is. A tensor on it is one shard
/// for each owner, in row-major order.
class Mesh {
 public:
  explicit Mesh(const Shape& shape);
  const Shape& shape() const { return shape_; }

  /// Views of `whole`, which each axis of the mesh cuts along its own dim, or replicates.
  Tensors shard(const Tensor& whole, const std::vector<Placement>& dims) const;
  /// Joins the shards along one dim for each axis.
  Tensor compose(const Tensors& shards, const Ints& dims) const;

  /// The collectives, among the owners of each line along `axis`, or else among all. Each result is
  /// a new tensor.
  using MeshAxis = std::optional<int64_t>;
  Tensors all_gather(const Tensors& shards, int64_t dim, MeshAxis axis = std::nullopt) const;
  Tensors all_reduce(const Tensors& shards, MeshAxis axis = std::nullopt) const;
  Tensors reduce_scatter(const Tensors& shards, int64_t dim, MeshAxis axis = std::nullopt) const;
  /// Each owner keeps its shard of its own tensor: the inverse of `all_gather`.
  Tensors partition(const Tensors& shards, int64_t dim, MeshAxis axis = std::nullopt) const;

 private:
  Shape shape_;
};

}  // namespace tilewise::distributed
