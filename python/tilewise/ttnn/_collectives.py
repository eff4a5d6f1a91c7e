"""Ops among the devices of a mesh: of each line along `cluster_axis`, or else among all."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import tilewise as tw

from .._native import _Mesh
from ._op import Common, mesh_op
from ._per_device import per_device
from ._tensor import Tensor

if TYPE_CHECKING:
    from typing_extensions import Unpack


@mesh_op
def all_gather(
    input_tensor: Tensor, dim: int, *, cluster_axis: int | None = None, **common: Unpack[Common]
) -> Tensor:
    return _among_devices(
        "all_gather",
        input_tensor,
        lambda mesh, cores: mesh.all_gather(cores, dim, cluster_axis),
        common,
    )


@mesh_op
def all_reduce(
    input_tensor: Tensor, *, cluster_axis: int | None = None, **common: Unpack[Common]
) -> Tensor:
    """Sums in float32, and rounds once."""
    return _among_devices(
        "all_reduce", input_tensor, lambda mesh, cores: mesh.all_reduce(cores, cluster_axis), common
    )


@mesh_op
def reduce_scatter(
    input_tensor: Tensor, dim: int, *, cluster_axis: int | None = None, **common: Unpack[Common]
) -> Tensor:
    """The number of devices must divide the size of `dim`."""
    return _among_devices(
        "reduce_scatter",
        input_tensor,
        lambda mesh, cores: mesh.reduce_scatter(cores, dim, cluster_axis),
        common,
    )


@mesh_op
def mesh_partition(
    input_tensor: Tensor, dim: int, cluster_axis: int | None = None, **common: Unpack[Common]
) -> Tensor:
    """Each device keeps its share of its own tensor."""
    return _among_devices(
        "mesh_partition",
        input_tensor,
        lambda mesh, cores: mesh.partition(cores, dim, cluster_axis),
        common,
    )


def _among_devices(
    op: str,
    tensor: Tensor,
    collective: Callable[[_Mesh, list[tw.Tensor]], list[tw.Tensor]],
    common: Common,
) -> Tensor:
    device, shards = tensor.device(), tensor._shards()
    if device is None:
        raise ValueError(f"{op}: the tensor is on the host; ttnn.to_device puts it on a mesh")
    values = collective(_Mesh(device.shape), [it.core for it in shards.values()])
    if values[-1].shape != values[0].shape:
        raise ValueError(
            f"{op}: {tensor.shape} does not split evenly among the devices: shards would be "
            f"{list(values[0].shape)} and {list(values[-1].shape)}"
        )
    results = dict(zip(shards, map(Tensor.wrap, values), strict=True))
    return _deliver(tensor, Tensor._joined(results) if len(results) > 1 else results[0], **common)


@per_device
def _deliver(input_tensor: Tensor, values: Tensor, **common: Unpack[Common]) -> Tensor:
    return input_tensor.result(values.core, common)
