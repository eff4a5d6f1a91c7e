"""How a tensor is stored: its device, memory config, layout and dtype."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import tilewise as tw

from .._core_grids import cores_of
from .._memory import DRAM_MEMORY_CONFIG, BufferType, MemoryConfig, ShardSpec
from .._op import Common, op
from .._tensor import Tensor
from ..device import Device
from ..types import DataType, Layout, core_layout

if TYPE_CHECKING:
    from typing_extensions import Unpack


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
    return tensor.result(tensor.core, common, None, pad_value, core_layout(layout))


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
