#pragma once

#include <tilewise/distributed/sharding.hpp>
#include <tilewise/tensor.hpp>

namespace tilewise::distributed {

/// A tensor of which each process holds a range of one dim, or a whole copy. All processes call
/// each function, but only `from_local` and `reshard` communicate.
class ShardedTensor {
 public:
  /// Joins the processes' tensors, without a copy. Their sizes in `dim` may differ.
  static ShardedTensor from_local(const Tensor& local, Placement dim);
  /// Copies this process's shard of a tensor that is the same on all. It reads nothing else, so a
  /// tensor of a mapped file may be larger than memory.
  static ShardedTensor from_whole(const Tensor& whole, Placement dim);

  /// That of the whole tensor.
  const Shape& shape() const { return shape_; }
  /// Never negative.
  Placement dim() const { return dim_; }
  /// Each process's size in `dim()`. Empty if the tensor is replicated.
  const Ints& sizes() const { return sizes_; }
  const Tensor& local() const { return local_; }

  /// Views, as of the whole tensor. Each element stays where it is, so shards may become empty.
  ShardedTensor permute(const Ints& dims) const;
  ShardedTensor narrow(int64_t dim, int64_t start, int64_t length) const;
  std::vector<ShardedTensor> split(int64_t size, int64_t dim = 0) const;
  std::vector<ShardedTensor> split(const Ints& sizes, int64_t dim = 0) const;
  std::vector<ShardedTensor> split(std::initializer_list<int64_t> sizes, int64_t dim = 0) const {
    return split(Ints(sizes), dim);
  }

  /// A dense copy with no history, in `shard_sizes` along `dim`, by one all-to-all. With the same
  /// dim it evens out the shards, and with `replicated` it gives each process the whole tensor.
  ShardedTensor reshard(Placement dim) const;

 private:
  ShardedTensor(Tensor local, Placement dim, const Ints& sizes);
  std::vector<ShardedTensor> pieces_like(const Tensors& pieces, int64_t dim) const;
  /// A tensor of the whole shape that takes no memory, on which ops check their arguments.
  Tensor outline() const;

  Tensor local_;
  Placement dim_;
  Ints sizes_;
  Shape shape_;
};

}  // namespace tilewise::distributed
