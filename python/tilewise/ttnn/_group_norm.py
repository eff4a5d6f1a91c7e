"""TT-NN's channels-last group norm, and the helpers that lay out its arguments."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import tilewise as tw

from ._core_grids import CoreGrid
from ._mappers import ShardTensor2dMesh
from ._memory import ShardOrientation, TensorMemoryLayout
from ._norms import vector
from ._op import Common, op
from ._tensor import Tensor
from .device import Device
from .types import TILE_SIZE, DataType, Layout, core_layout

if TYPE_CHECKING:
    from typing_extensions import Unpack


@op
def group_norm(
    input_tensor: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-12,
    input_mask: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    inplace: bool = True,
    output_layout: Layout | None = None,
    num_out_blocks: int | None = None,
    negative_mask: Tensor | None = None,
    reciprocals: Tensor | None = None,
    use_welford: bool = False,
    **common: Unpack[Common],
) -> Tensor:
    """On (N, *, C). The masks are not needed. `inplace` overwrites and returns a sharded,
    row-major input, unless the result is to have another layout or dtype."""
    x = input_tensor.operand(common)
    scale, shift = (_channels_of(it, x.shape[-1], common.get("core_grid")) for it in (weight, bias))
    normed = tw.group_norm(x.movedim(-1, 1), num_groups, scale, shift, epsilon).movedim(1, -1)
    if (
        inplace
        and input_tensor.is_sharded()
        and Layout.TILE not in (input_tensor.layout, output_layout)
        and common.get("dtype") in (None, input_tensor.dtype)
    ):
        common["output_tensor"] = common.get("output_tensor") or input_tensor
    return input_tensor.result(normed, common, layout=output_layout and core_layout(output_layout))


def _channels_of(parameter: Tensor | None, channels: int, grid: Any) -> Any:
    """Undoes `create_group_norm_weight_bias_rm`. Its size and zeros tell the number of cores."""
    values = vector(parameter)
    if values is None or values.numel() == channels:
        return values
    found = {}
    for cores in range(1, channels + 1):
        if channels % cores == 0 and cores * _in_tiles(channels // cores) == values.numel():
            chunks = values.reshape(cores, -1)
            if not chunks[:, channels // cores :].any():
                found[cores] = chunks[:, : channels // cores].flatten()
    hinted = [found[it] for it in (grid.x, grid.y, grid.x * grid.y) if it in found] if grid else []
    choices = hinted or list(found.values())
    if not choices or any((it != choices[0]).any() for it in choices):
        raise ValueError(
            f"group_norm: a weight or bias of {values.numel()} elements for {channels} channels "
            f"fits these numbers of cores: {list(found)}; core_grid must leave exactly one"
        )
    return choices[0]


def _in_tiles(size: int) -> int:
    return size + -size % TILE_SIZE


@op
def create_group_norm_weight_bias_rm(input_tensor: Any, num_channels: int, num_cores_x: int) -> Any:
    """A torch vector in a chunk for each core, padded with zeros, as (1, 1, -1, 32)."""
    import torch

    size = num_channels // num_cores_x
    padded = tw.pad(tw.asarray(input_tensor).reshape(-1, size), (0, _in_tiles(size) - size))
    return torch.from_dlpack(padded.reshape(1, 1, -1, TILE_SIZE))


@op
def create_group_norm_input_mask(
    num_channel: int,
    num_groups: int,
    num_cores_across_channel: int,
    data_type: DataType = DataType.BFLOAT16,
) -> Tensor:
    """For each group, ones where its channels lie in the tiles that it touches."""
    return _mask(num_channel, num_groups, num_cores_across_channel, data_type, inside=True)


@op
def create_group_norm_input_negative_mask(
    num_channel: int,
    num_groups: int,
    num_cores_across_channel: int,
    data_type: DataType = DataType.BFLOAT16,
) -> Tensor:
    return _mask(num_channel, num_groups, num_cores_across_channel, data_type, inside=False)


def _mask(channels: int, groups: int, cores: int, dtype: DataType, inside: bool) -> Tensor:
    size = channels // groups
    width = max(_in_tiles(group * size % TILE_SIZE + size) for group in range(groups))
    mask = tw.full((1, groups, TILE_SIZE, width), not inside, dtype=tw.bfloat16, layout=tw.TILE)
    for group in range(groups):
        start = group % (groups // cores) * size % TILE_SIZE
        mask[0, group, :, start : start + size] = inside
    return Tensor.wrap(mask.to(dtype.core))


@op
def get_group_norm_cores_across_channel(
    memory_layout: TensorMemoryLayout,
    core_grid: CoreGrid,
    shard_orientation: ShardOrientation | None = None,
) -> int:
    if memory_layout is TensorMemoryLayout.BLOCK_SHARDED:
        return core_grid.x if shard_orientation is ShardOrientation.ROW_MAJOR else core_grid.y
    return 1 if memory_layout is TensorMemoryLayout.HEIGHT_SHARDED else core_grid.num_cores


@op
def dram_group_norm_params_from_torch(
    torch_params: Any,
    channels_per_device: int,
    groups_per_device: int,
    device: Device,
    mesh_axis: int | None = None,
    core_grid: CoreGrid | None = None,
    return_mask: bool = True,
    dtype: DataType = DataType.BFLOAT16,
) -> Any:
    """Weights or biases, one or a list, and the mask, for cores that each get whole tiles."""
    most = range((core_grid or device.core_grid).x, 0, -1)
    cores = next(
        (
            it
            for it in most
            if channels_per_device % (it * TILE_SIZE) == groups_per_device % it == 0
        ),
        1,
    )
    many = isinstance(torch_params, list | tuple)

    def packed(values: Any) -> Tensor:
        def on(share: tw.Tensor, place: Device | None) -> Tensor:
            rows = create_group_norm_weight_bias_rm(share, channels_per_device, cores)
            return Tensor(rows, dtype, place)

        dims = [0 if axis == mesh_axis else None for axis in range(2)]
        mapper = ShardTensor2dMesh(device, device.shape, dims)
        return mapper._map(tw.asarray(values).detach().flatten(), device, on)

    tensors = [packed(it) for it in (torch_params if many else [torch_params])]
    mask = create_group_norm_input_mask(channels_per_device, groups_per_device, cores, dtype).to(
        device
    )
    given = tensors if many else tensors[0]
    return (given, mask) if return_mask else given
