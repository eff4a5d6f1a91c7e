"""To and from torch."""

from __future__ import annotations

from typing import Any

import tilewise as tw

from .._mappers import CppMeshToTensor, CppTensorToMesh, usual_composer, usual_mapper
from .._memory import MemoryConfig, TensorSpec
from .._op import mesh_op
from .._tensor import Tensor
from ..device import Device
from ..types import DataType, Layout, Shape, Tile


@mesh_op
def from_torch(
    tensor: Any,
    dtype: DataType | None = None,
    *,
    spec: TensorSpec | None = None,
    tile: Tile | None = None,
    pad_value: float | None = None,
    layout: Layout | None = None,
    device: Device | None = None,
    memory_config: MemoryConfig | None = None,
    mesh_mapper: CppTensorToMesh | None = None,
    cq_id: Any = None,
    preserve_nan_values: bool = False,
    col_tilize: bool = False,
    enable_bfloat_opt: bool = False,
) -> Any:
    """Also takes a NumPy array. An integer that the dtype cannot hold is an error."""
    if tensor is None:
        return None
    if spec is not None:
        if spec.shape != tuple(tensor.shape):
            raise ValueError(f"from_torch: the spec has {spec.shape}, not {list(tensor.shape)}")
        dtype, layout, tile, memory_config = spec.dtype, spec.layout, spec.tile, spec.memory_config
    source = tw.asarray(tensor).mT if col_tilize else tw.asarray(tensor)

    def make(values: tw.Tensor, place: Device | None) -> Tensor:
        return Tensor(values, dtype, place, layout, memory_config, tile, pad_value=pad_value)

    mapper = mesh_mapper or usual_mapper.get()
    return mapper._map(source, device, make) if mapper else make(source, device)


@mesh_op
def to_torch(
    tensor: Tensor,
    dtype: Any = None,
    *,
    torch_rank: int | None = None,
    mesh_composer: CppMeshToTensor | None = None,
    device: Device | None = None,
    cq_id: Any = None,
) -> Any:
    values = tensor.to_torch(mesh_composer or usual_composer.get())
    if torch_rank is not None and torch_rank < values.ndim:
        values = values.reshape(tuple(Shape(values.shape).to_rank(torch_rank)))
    return values if dtype is None else values.to(dtype)
