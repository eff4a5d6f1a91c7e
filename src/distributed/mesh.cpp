#include <tilewise/distributed/mesh.hpp>
#include <tilewise/ops/movement.hpp>

#include "distributed/fold.hpp"
#include "distributed/shards.hpp"
#include "ops/block_floats.hpp"

namespace tilewise::distributed {
namespace {

void require_one_each(std::string_view op, const Shape& mesh, const Tensors& shards) {
  if (std::ssize(shards) != mesh.volume())
    fail(op, "a mesh of shape {} needs {} shards, not {}", text(mesh), mesh.volume(),
         shards.size());
}

void require_dim_each(std::string_view op, const Shape& mesh, int64_t dims) {
  if (dims != mesh.rank())
    fail(op, "a mesh of shape {} needs {} dims, not {}", text(mesh), mesh.rank(), dims);
}

/// Replaces the shards of each line along `axis` with `collective` of them.
template <class Collective>
Tensors along(std::string_view op, const Shape& mesh, Mesh::MeshAxis axis, Tensors shards,
              const Collective& collective) {
  require_one_each(op, mesh, shards);
  if (axis && (*axis < 0 || *axis >= mesh.rank()))
    fail<IndexError>(op, "a mesh of shape {} has no axis {}", text(mesh), *axis);
  const Axis line = axis ? dense_view(mesh.sizes()).axes[*axis] : Axis::plain(mesh.volume(), 1);
  const NoGrad no_grad;
  for (int64_t first = 0; first < mesh.volume(); ++first) {
    if (line.extent > 1 && first / line.stride() % line.extent != 0) continue;
    Tensors members;
    for (int64_t i = 0; i < line.extent; ++i) members.push_back(shards[first + line.offset(i)]);
    const Tensors results = collective(members);
    for (int64_t i = 0; i < line.extent; ++i) shards[first + line.offset(i)] = results[i];
  }
  return shards;
}

/// Block floats stay in float32, so that they are quantized once.
Tensor sum_of(std::string_view op, Tensors terms) {
  const Tensor first = terms[0];
  for (Tensor& term : terms) {
    if (term.shape() != first.shape() || term.dtype() != first.dtype()) {
      fail(op, "the shards must be alike, but one is {} {} and another {} {}", name(first.dtype()),
           text(first.shape()), name(term.dtype()), text(term.shape()));
    }
    term = unpacked(term, float32);
  }
  Tensor sum = new_like(op, terms[0], first.shape().sizes());
  fold(sum, terms, ReduceOp::sum);
  return sum;
}

Tensor copy_as(const Tensor& values, DType dtype) {
  return values.dtype() == dtype ? values.clone() : repacked(values, dtype);
}

Tensors copies(const Tensor& fresh, std::size_t count) {
  Tensors all{fresh};
  while (all.size() < count) all.push_back(fresh.clone());
  return all;
}

}  // namespace

Mesh::Mesh(const Shape& shape) : shape_(shape) {
  if (shape.volume() == 0) fail("Mesh", "shape {} has no place in it", text(shape));
}

Tensors Mesh::shard(const Tensor& whole, const std::vector<Placement>& dims) const {
  require_dim_each("shard", shape_, std::ssize(dims));
  Tensors shards{whole};
  for (int axis = 0; const Placement& given : dims) {
    const int64_t owners = shape_[axis++];
    const int dim = given ? resolve_existing_dim("shard", whole.shape(), *given) : 0;
    Tensors finer;
    for (const Tensor& shard : shards) {
      for (int64_t i = 0; i < owners; ++i)
        finer.push_back(given ? shard_of(shard, dim, owners, i) : shard);
    }
    shards = std::move(finer);
  }
  return shards;
}

Tensor Mesh::compose(const Tensors& shards, const Ints& dims) const {
  require_one_each("compose", shape_, shards);
  require_dim_each("compose", shape_, std::ssize(dims));
  Tensors parts = shards;
  for (int axis = shape_.rank() - 1; axis >= 0; --axis) {
    if (shape_[axis] == 1) continue;
    Tensors coarser;
    for (auto line = parts.begin(); line != parts.end(); line += shape_[axis])
      coarser.push_back(cat({line, line + shape_[axis]}, dims[axis]));
    parts = std::move(coarser);
  }
  return shards.size() == 1 ? parts[0].clone() : parts[0];
}

Tensors Mesh::all_gather(const Tensors& shards, int64_t dim, MeshAxis axis) const {
  return along("all_gather", shape_, axis, shards, [&](const Tensors& line) {
    return copies(cat(line, resolve_existing_dim("all_gather", line[0].shape(), dim)), line.size());
  });
}

Tensors Mesh::all_reduce(const Tensors& shards, MeshAxis axis) const {
  return along("all_reduce", shape_, axis, shards, [&](const Tensors& line) {
    return copies(sum_of("all_reduce", line).to(line[0].dtype()), line.size());
  });
}

Tensors Mesh::reduce_scatter(const Tensors& shards, int64_t dim, MeshAxis axis) const {
  return along("reduce_scatter", shape_, axis, shards, [&](const Tensors& line) {
    const int cut = resolve_existing_dim("reduce_scatter", line[0].shape(), dim);
    const Tensor sum = sum_of("reduce_scatter", line);
    Tensors results;
    for (int64_t i = 0; const Tensor& own : line)
      results.push_back(copy_as(shard_of(sum, cut, std::ssize(line), i++), own.dtype()));
    return results;
  });
}

Tensors Mesh::partition(const Tensors& shards, int64_t dim, MeshAxis axis) const {
  return along("partition", shape_, axis, shards, [&](Tensors line) {
    for (int64_t i = 0; Tensor& own : line) {
      const int cut = resolve_existing_dim("partition", own.shape(), dim);
      own = shard_of(own, cut, std::ssize(line), i++).clone();
    }
    return line;
  });
}

}  // namespace tilewise::distributed
