"""Mappers cut a tensor into a shard for each device of a mesh, and composers join the shards."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import tilewise as tw

from .._native import _Mesh
from ._mesh_types import MeshShape, box_fits, places_in_box
from ._op import mesh_op
from ._placements import MeshComposerConfig, MeshMapperConfig, PlacementReplicate, PlacementShard
from ._tensor import Tensor, unpacked
from .device import Device


class _Grid:
    """The grid that shards lie in: a box in the mesh if it fits, else its first devices."""

    def __init__(
        self, mesh: Device | MeshShape, config: MeshMapperConfig | MeshComposerConfig, axes: int
    ) -> None:
        self._mesh = mesh.shape if isinstance(mesh, Device) else MeshShape(mesh)
        self._shape = MeshShape(config.mesh_shape_override or self._mesh)
        if self._shape.mesh_size() > self._mesh.mesh_size():
            raise ValueError(f"{self._shape} has more devices than the mesh, {self._mesh}")
        if axes != len(self._shape):
            raise ValueError(f"{self._shape} needs a dim or placement for each axis, not {axes}")
        offset = config.mesh_offset_override
        self._places = (
            places_in_box(self._mesh, self._shape, offset)
            if any(offset or ()) or box_fits(self._mesh, self._shape)
            else list(range(self._shape.mesh_size()))
        )

    @staticmethod
    def _require_distinct(dims: Sequence[int], rank: int) -> None:
        if len({dim + rank if dim < 0 else dim for dim in dims}) != len(dims):
            raise ValueError(f"the axes of a mesh must take different dims, not {list(dims)}")


class CppTensorToMesh(_Grid):
    def __init__(self, mesh: Device | MeshShape, config: MeshMapperConfig) -> None:
        super().__init__(mesh, config, len(config.placements))
        self._dims = [
            it.dim if isinstance(it, PlacementShard) else None for it in config.placements
        ]

    def _replicates(self) -> bool:
        """Whether each device of the mesh gets the whole tensor."""
        return set(self._dims) == {None} and len(self._places) == self._mesh.mesh_size()

    def _map(
        self,
        whole: tw.Tensor,
        device: Device | None,
        make: Callable[[tw.Tensor, Device | None], Tensor],
    ) -> Tensor:
        """Each shard is converted by itself, so no block of floats spans two."""
        self._require_distinct([it for it in self._dims if it is not None], whole.ndim)
        views = _Mesh(self._shape).shard(whole, self._dims)
        if len(self._shape) == 1 and whole.numel():
            # A short dim leaves the last devices out.
            views = [it for it in views if it.numel()]
        if views[-1].shape != views[0].shape:
            raise ValueError(
                f"shape {list(whole.shape)} does not split evenly over {self._shape} along dims "
                f"{self._dims}: shards would be {list(views[0].shape)} and {list(views[-1].shape)}"
            )
        if self._mesh.mesh_size() == 1:
            return make(whole, device)
        shards = {}
        for place, view in zip(self._places, views, strict=False):
            shard = make(view, device and device._part(place))
            shards[place] = shard.result(shard.core) if shard.core._shares_storage(whole) else shard
        return Tensor._joined(shards)


class CppMeshToTensor(_Grid):
    def __init__(self, mesh: Device | MeshShape, config: MeshComposerConfig) -> None:
        super().__init__(mesh, config, len(config.dims))
        self._dims = config.dims

    def _compose(self, tensor: Tensor) -> tw.Tensor:
        """Block floats come as float32, so that no block is packed again."""
        parts = tensor._shards()
        if len(parts) > self._mesh.mesh_size():
            raise ValueError(
                f"the tensor has {len(parts)} shards, and the composer is for {self._mesh}"
            )
        cores = [unpacked(parts[place].core) for place in self._places if place in parts]
        if len(cores) == 1:
            return cores[0].clone()
        self._require_distinct(self._dims, len(tensor.shape))
        shape = [len(cores)] if len(self._shape) == 1 else self._shape
        return _Mesh(shape).compose(cores, self._dims)


TensorToMesh, MeshToTensor = CppTensorToMesh, CppMeshToTensor


@mesh_op
def create_mesh_mapper(
    mesh_device: Device | MeshShape | None = None,
    config: MeshMapperConfig | None = None,
    *,
    mesh_shape: MeshShape | None = None,
) -> CppTensorToMesh:
    """Shards must have one shape. On a grid of one axis, the last devices may get none."""
    mesh = mesh_device or mesh_shape
    if mesh is None or config is None:
        raise TypeError("create_mesh_mapper needs a mesh or its shape, and a config")
    return CppTensorToMesh(mesh, config)


@mesh_op
def create_mesh_composer(mesh_device: Device, config: MeshComposerConfig) -> CppMeshToTensor:
    return CppMeshToTensor(mesh_device, config)


def _in_a_line(mesh_device: Device) -> MeshShape:
    return MeshShape(mesh_device.get_num_devices())


@mesh_op
def replicate_tensor_to_mesh_mapper(mesh_device: Device) -> CppTensorToMesh:
    config = MeshMapperConfig([PlacementReplicate()], _in_a_line(mesh_device))
    return CppTensorToMesh(mesh_device, config)


@mesh_op
def shard_tensor_to_mesh_mapper(mesh_device: Device, dim: int) -> CppTensorToMesh:
    config = MeshMapperConfig([PlacementShard(dim)], _in_a_line(mesh_device))
    return CppTensorToMesh(mesh_device, config)


@mesh_op
def concat_mesh_to_tensor_composer(mesh_device: Device, dim: int) -> CppMeshToTensor:
    return CppMeshToTensor(mesh_device, MeshComposerConfig([dim], _in_a_line(mesh_device)))


ReplicateTensorToMesh = replicate_tensor_to_mesh_mapper
ShardTensorToMesh = shard_tensor_to_mesh_mapper
ConcatMeshToTensor = concat_mesh_to_tensor_composer


@mesh_op
def ShardTensor2dMesh(
    mesh_device: Device, mesh_shape: Sequence[int], dims: Sequence[int | None]
) -> CppTensorToMesh:
    """An axis whose dim is None replicates."""
    rows, columns = dims
    config = MeshMapperConfig(None, MeshShape(mesh_shape), row_dim=rows, col_dim=columns)
    return CppTensorToMesh(mesh_device, config)


@mesh_op
def ConcatMesh2dToTensor(
    mesh_device: Device, mesh_shape: Sequence[int], dims: Sequence[int]
) -> CppMeshToTensor:
    return CppMeshToTensor(mesh_device, MeshComposerConfig(dims, MeshShape(mesh_shape)))


usual_mapper = ContextVar[CppTensorToMesh | None]("usual_mapper", default=None)
usual_composer = ContextVar[CppMeshToTensor | None]("usual_composer", default=None)


@contextmanager
def distribute(default: CppTensorToMesh | CppMeshToTensor) -> Iterator[None]:
    """Inside a `with` block, `from_torch` or `to_torch` uses this unless it is given another."""
    if not isinstance(default, _Grid):
        raise ValueError(f"distribute: {default!r} is neither a mapper nor a composer")
    usual: ContextVar[Any] = (
        usual_mapper if isinstance(default, CppTensorToMesh) else usual_composer
    )
    token = usual.set(default)
    try:
        yield
    finally:
        usual.reset(token)
