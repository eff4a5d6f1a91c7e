"""To and from `.tensorbin` files."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import tilewise as tw

from .._mappers import CppTensorToMesh, usual_mapper
from .._memory import MemoryConfig
from .._op import mesh_op, op
from .._tensor import Tensor
from ..device import Device
from ..types import DataType, Layout
from .arrays import from_torch


@mesh_op
def dump_tensor(file_name: str | Path, tensor: Tensor, *, mode: Any = None) -> None:
    if tensor._parts is not None:
        raise NotImplementedError("dump_tensor: join the shards first, with ttnn.aggregate_tensor")
    if tensor.padded_shape != tensor.core.padded_shape:
        raise NotImplementedError("dump_tensor: Tilewise stores no padding beyond whole tiles")
    tw.save(_tensorbin(file_name), tensor.core)


@op
def load_tensor(file_name: str | Path, *, device: Device | None = None) -> Tensor:
    return Tensor.wrap(tw.load(_tensorbin(file_name)), device)


@mesh_op
def as_tensor(
    tensor: Any,
    dtype: DataType | None = None,
    *,
    layout: Layout | None = Layout.ROW_MAJOR,
    device: Device | None = None,
    memory_config: MemoryConfig | None = None,
    cache_file_name: str | Path | None = None,
    preprocess: Callable[[Any], Any] | None = None,
    mesh_mapper: CppTensorToMesh | None = None,
    cache_dump_mode: Any = None,
) -> Any:
    """As in TT-NN, a cache file that can be read stands for the tensor, whatever that holds.
    A tensor that a mapper cuts is not cached."""
    mapper = mesh_mapper or usual_mapper.get()
    is_cached = cache_file_name is not None and (mapper is None or mapper._replicates())
    names = [it.name if it else "None" for it in (dtype, layout)]
    cache = Path(f"{cache_file_name}_dtype_{names[0]}_layout_{names[1]}.tensorbin")
    if is_cached:
        with suppress(FileNotFoundError, ValueError):
            return Tensor.wrap(tw.load(cache), device, memory_config)
    source = preprocess(tensor) if preprocess else tensor
    result = from_torch(
        source, dtype, layout=layout, device=device, memory_config=memory_config, mesh_mapper=mapper
    )
    if is_cached:
        cache.parent.mkdir(parents=True, exist_ok=True)
        dump_tensor(cache, result._first)
    return result


def _tensorbin(file_name: str | Path) -> str | Path:
    if not str(file_name).endswith(".tensorbin"):
        raise ValueError(f"the name of {file_name} must end in .tensorbin")
    return file_name
