"""Ops that take a tensor on a mesh apart, or make one from its shards."""

from collections.abc import Sequence
from copy import copy

from ._mappers import CppMeshToTensor, CppTensorToMesh
from ._mesh_types import MeshShape
from ._op import mesh_op
from ._tensor import Tensor
from .device import Device


@mesh_op
def distribute_tensor(
    tensor: Tensor, mapper: CppTensorToMesh, mesh_device: Device | None = None
) -> Tensor:
    memory = tensor.memory_config()
    return mapper._map(
        tensor.core, mesh_device, lambda view, device: Tensor.wrap(view.clone(), device, memory)
    )


@mesh_op
def aggregate_tensor(tensor: Tensor, composer: CppMeshToTensor) -> Tensor:
    return Tensor.wrap(composer._compose(tensor).to(tensor.dtype.core))


@mesh_op
def get_device_tensors(tensor: Tensor) -> list[Tensor]:
    """They share memory with the tensor."""
    return [copy(it) for it in tensor._shards().values()]


@mesh_op
def from_host_shards(tensors: Sequence[Tensor], mesh_shape: MeshShape) -> Tensor:
    if len(tensors) != MeshShape(mesh_shape).mesh_size() or any(it.device() for it in tensors):
        raise ValueError(
            f"from_host_shards: {mesh_shape} needs one tensor on the host for each place"
        )
    _require_alike("from_host_shards", tensors)
    return tensors[0] if len(tensors) == 1 else Tensor._joined(dict(enumerate(map(copy, tensors))))


@mesh_op
def combine_device_tensors(tensors: Sequence[Tensor]) -> Tensor:
    """The inverse of `get_device_tensors`."""
    _require_alike("combine_device_tensors", tensors)
    by_device = {it.device(): copy(it) for it in tensors}
    first = tensors[0].device()
    devices = first._mesh._devices() if first else {}
    shards = {place: by_device[it] for place, it in devices.items() if it in by_device}
    if len(shards) != len(tensors):
        raise ValueError(
            "combine_device_tensors: the tensors must be on different devices of a mesh"
        )
    return tensors[0] if len(devices) == 1 else Tensor._joined(shards)


def _require_alike(op: str, tensors: Sequence[Tensor]) -> None:
    forms = {(it.core.shape, it.core.dtype, it.core.layout) for it in tensors}
    if len(forms) != 1:
        raise ValueError(f"{op}: the shards must have one shape, dtype and layout, not {forms}")
