// The cores of `tilewise.distributed`, and of the mesh in `tilewise.ttnn`.

#include <tilewise/distributed.hpp>

#include "bindings/ops.hpp"

namespace tilewise::python {
namespace {

using namespace distributed;

void bind_collectives(nb::module_& module) {
  nb::enum_<ReduceOp>(module, "_ReduceOp")
      .value("sum", ReduceOp::sum)
      .value("mean", ReduceOp::mean)
      .value("prod", ReduceOp::prod)
      .value("max", ReduceOp::max)
      .value("min", ReduceOp::min);
  module.def("_init", &distributed::init);
  module.def("_rank", &rank);
  module.def("_world_size", &world_size);
  module.def("_abort", &distributed::abort);
  module.def("_calls_joined", &distributed::detail::calls_joined);
  module.def("_refuse_call", &distributed::detail::refuse_call);
  module.def("_shard_sizes", [](int64_t extent, int64_t owners) {
    return nb::typed<nb::tuple, int64_t, nb::ellipsis>(to_python(shard_sizes(extent, owners)));
  });
  module.def("_barrier", &barrier);
  module.def("_broadcast", &broadcast);
  module.def("_all_reduce", &all_reduce);
  module.def("_all_gather", &all_gather);
  module.def("_reduce_scatter", &reduce_scatter, "input"_a, "dim"_a, "op"_a, "sizes"_a.none());
  module.def("_all_to_all", &all_to_all, "input"_a, "split_dim"_a, "cat_dim"_a, "sizes"_a.none());
  nb::class_<DataParallel>(module, "_DataParallel")
      .def(nb::init<const Tensors&, std::optional<int64_t>>(), "parameters"_a,
           "bucket_bytes"_a.none())
      .def("backward", &DataParallel::backward);
}

void bind_sharded_tensor(nb::module_& module) {
  using Sizes = nb::typed<nb::tuple, int64_t, nb::ellipsis>;
  nb::class_<ShardedTensor>(module, "_ShardedTensor")
      .def_static("from_local", &ShardedTensor::from_local, "local"_a, "dim"_a.none())
      .def_static("from_whole", &ShardedTensor::from_whole, "whole"_a, "dim"_a.none())
      .def_prop_ro("shape",
                   [](const ShardedTensor& self) { return Sizes(to_python(self.shape().sizes())); })
      .def_prop_ro("sizes",
                   [](const ShardedTensor& self) { return Sizes(to_python(self.sizes())); })
      .def_prop_ro("dim", &ShardedTensor::dim)
      .def_prop_ro("local", &ShardedTensor::local, nb::rv_policy::copy)
      .def("permute", &ShardedTensor::permute)
      .def("narrow", &ShardedTensor::narrow)
      .def("split", nb::overload_cast<int64_t, int64_t>(&ShardedTensor::split, nb::const_))
      .def("split", nb::overload_cast<const Ints&, int64_t>(&ShardedTensor::split, nb::const_))
      .def("reshard", &ShardedTensor::reshard, "dim"_a.none());
}

void bind_mesh(nb::module_& module) {
  nb::class_<Mesh>(module, "_Mesh")
      .def(nb::init<Ints>())
      .def("shard", &Mesh::shard)
      .def("compose", &Mesh::compose)
      .def("all_gather", &Mesh::all_gather, "shards"_a, "dim"_a, "axis"_a.none())
      .def("all_reduce", &Mesh::all_reduce, "shards"_a, "axis"_a.none())
      .def("reduce_scatter", &Mesh::reduce_scatter, "shards"_a, "dim"_a, "axis"_a.none())
      .def("partition", &Mesh::partition, "shards"_a, "dim"_a, "axis"_a.none());
}

const OpFamily family([](nb::module_& module, TensorClass& /*tensor*/) {
  bind_collectives(module);
  bind_sharded_tensor(module);
  bind_mesh(module);
});

}  // namespace
}  // namespace tilewise::python
