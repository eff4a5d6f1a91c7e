"""To and from torch, files, devices, layouts and dtypes."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tilewise as tw

from ._mappers import CppMeshToTensor, CppTensorToMesh, usual_composer, usual_mapper
from ._memory import DRAM_MEMORY_CONFIG, BufferType, MemoryConfig, ShardSpec, TensorSpec, cores_of
from ._op import Common, mesh_op, op
from ._tensor import Tensor
from .device import Device
from .types import DataType, Layout, Shape, Tile, core_layout

if TYPE_CHECKING:
    from typing_extensions import Unpack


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


@op
def to_device(
    tensor: Tensor,
    device: Device,
    memory_config: MemoryConfig | None = None,
    *,
    queue_id: Any = None,
) -> Tensor:
    return tensor.to(device, memory_config)


@op
def from_device(tensor: Tensor, blocking: bool = True, *, queue_id: Any = None) -> Tensor:
    return tensor.cpu()


@op
def to_layout(
    tensor: Tensor,
    layout: Layout,
    dtype: DataType | None = None,
    memory_config: MemoryConfig | None = None,
    sub_core_grids: Any = None,
    pad_value: float = 0,
) -> Tensor:
    """Block floats that leave their tiles become bfloat16."""
    if layout is tensor.layout and dtype in (None, tensor.dtype):
        return tensor.converted(
            tw.Tensor.detach, tensor.device(), memory_config or tensor.memory_config()
        )
    common: Common = {"dtype": dtype, "memory_config": memory_config}
    return tensor.result(tensor.core.to(core_layout(layout)), common, pad_value=pad_value)


@op
def to_memory_config(
    tensor: Tensor,
    memory_config: MemoryConfig,
    dtype: DataType | None = None,
    output_tensor: Tensor | None = None,
) -> Tensor:
    return tensor.result(
        tensor.core, {"dtype": dtype, "memory_config": memory_config}, output_tensor
    )


@op
def sharded_to_interleaved(
    input_tensor: Tensor,
    memory_config: MemoryConfig | None = None,
    output_dtype: DataType | None = None,
) -> Tensor:
    return to_memory_config(input_tensor, memory_config or DRAM_MEMORY_CONFIG, output_dtype)


@op
def interleaved_to_sharded(
    input_tensor: Tensor,
    *where: Any,
    output_dtype: DataType | None = None,
    sharded_memory_config: MemoryConfig | None = None,
    **common: Unpack[Common],
) -> Tensor:
    """`where` is a memory config, or a grid, a shard shape, a scheme and an orientation."""
    given = [it for it in where if isinstance(it, MemoryConfig)]
    if not given and not sharded_memory_config:
        grid, shape, scheme, orientation, *_ = where
        given = [MemoryConfig(scheme, BufferType.L1, ShardSpec(cores_of(grid), shape, orientation))]
    dtype = where[-1] if where and isinstance(where[-1], DataType) else output_dtype
    memory = sharded_memory_config or given[0]
    return input_tensor.result(
        input_tensor.core, {"dtype": dtype, **common, "memory_config": memory}
    )


@op
def reshard(
    input_tensor: Tensor, output_memory_config: MemoryConfig, output_tensor: Tensor | None = None
) -> Tensor:
    return to_memory_config(input_tensor, output_memory_config, None, output_tensor)


@op
def typecast(
    input_tensor: Tensor,
    input_dtype: DataType | None = None,
    output_dtype: DataType | None = None,
    **common: Unpack[Common],
) -> Tensor:
    """The last dtype is the result's."""
    dtype = output_dtype or common.get("dtype") or input_dtype
    return input_tensor.result(input_tensor.core, {**common, "dtype": dtype})


@op
def to_dtype(tensor: Tensor, dtype: DataType) -> Tensor:
    return typecast(tensor, dtype)


@op
def clone(input: Tensor, **common: Unpack[Common]) -> Tensor:
    return input.result(input.core, common)


@op
def copy(input_a: Tensor, input_b: Tensor) -> Tensor:
    """From the first to the second."""
    return input_b.assign(input_a.core)


@op
def deallocate(tensor: Tensor, force: bool = True) -> None:
    tensor.deallocate(force)


@op
def reallocate(tensor: Tensor, memory_config: MemoryConfig | None = None) -> Tensor:
    moved = tensor.converted(
        tw.Tensor.detach, tensor.device(), memory_config or tensor.memory_config()
    )
    tensor.deallocate()
    return moved


@op
def move(input_tensor: Tensor, *, memory_config: MemoryConfig | None = None) -> Tensor:
    return reallocate(input_tensor, memory_config)


@op
def copy_host_to_device_tensor(
    host_tensor: Tensor, device_tensor: Tensor, cq_id: Any = None
) -> None:
    copy(host_tensor, device_tensor)


@op
def get_memory_config(tensor: Tensor) -> MemoryConfig:
    return tensor.memory_config()


@op
def is_sharded(tensor: Tensor) -> bool:
    return tensor.is_sharded()


@op
def is_tensor_storage_on_device(tensor: Tensor) -> bool:
    return tensor.device() is not None


@op
def has_tile_padding(tensor: Tensor, *, dim: int | None = None) -> bool:
    return any(
        tensor.shape[it] != tensor.padded_shape[it] for it in ([-2, -1] if dim is None else [dim])
    )


@op
def get_fallback_function(operation: Callable[..., Any]) -> Callable[..., Any]:
    """No op here has a limit that would need one."""
    return operation


def _tensorbin(file_name: str | Path) -> str | Path:
    if not str(file_name).endswith(".tensorbin"):
        raise ValueError(f"the name of {file_name} must end in .tensorbin")
    return file_name
