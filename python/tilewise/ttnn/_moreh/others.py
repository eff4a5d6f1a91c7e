"""Indexing, creation and the rest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import tilewise as tw

from .._creation import arange, full, full_like
from .._norms import vector
from .._op import Common, op
from .._tensor import Tensor
from ..device import Device
from ..types import DataType, Layout, Sizes
from .outputs import Memory

if TYPE_CHECKING:
    from typing_extensions import Unpack


@op
def moreh_abs_pow(
    input: Tensor, p: float, *, output: Tensor | None = None, **common: Unpack[Common]
) -> Tensor:
    return input.result(input.operand(common, output).abs() ** p, common, output)


@op
def moreh_getitem(
    input: Tensor,
    index_tensors: Sequence[Tensor],
    index_dims: Sequence[int],
    *,
    output: Tensor | None = None,
    **common: Unpack[Common],
) -> Tensor:
    """The dims follow each other. In tiles, all but the last of them stay, with size 1."""
    first = index_dims[0]
    if list(index_dims) != list(range(first, first + len(index_tensors))) or first < 0:
        raise ValueError(
            f"moreh_getitem: dims {list(index_dims)} must count up, one for each index"
        )
    whole = (slice(None),) * first
    chosen = input.core[(*whole, *map(vector, index_tensors))]
    ones = (None,) * (len(index_dims) - 1) * chosen.layout.is_tiled
    return input.result(chosen[whole + ones], common, output)


@op
def moreh_arange(
    *bounds: Any,
    start: float = 0,
    end: float | None = None,
    step: float = 1,
    device: Device | None = None,
    output: Tensor | None = None,
    untilize_out: bool = False,
    dtype: DataType | None = None,
    memory_config: Memory = None,
) -> Tensor:
    """`(start, end, step, device)`. Gives (1, n) in tiles, or with `untilize_out` (n) row-major."""
    named: tuple[Any, ...] = start, end, step, device
    start, end, step, device = bounds + named[len(bounds) :]
    layout = Layout.ROW_MAJOR if untilize_out else Layout.TILE
    numbers = arange(
        start,
        end,
        step,
        dtype=output.dtype if output else dtype,
        device=device,
        memory_config=memory_config,
        layout=layout,
    )
    return numbers.result(numbers.core if untilize_out else numbers.core[None], out=output)


@op
def moreh_fold(
    input: Tensor,
    output: Tensor | None = None,
    output_size: Sequence[int] = (),
    kernel_size: Sequence[int] = (),
    dilation: Sequence[int] = (1, 1),
    padding: Sequence[int] = (0, 0),
    stride: Sequence[int] = (1, 1),
    memory_config: Memory = None,
) -> Tensor:
    images = tw.fold(input.operand({}, output), output_size, kernel_size, dilation, padding, stride)
    return input.result(images, {"memory_config": memory_config}, output)


@op
def moreh_full(
    shape: Sizes,
    fill_value: float,
    device: Device,
    *,
    dtype: DataType | None = None,
    layout: Layout = Layout.TILE,
    memory_config: Memory = None,
) -> Tensor:
    return full(shape, fill_value, dtype, layout, device, memory_config)


@op
def moreh_full_like(
    input: Tensor,
    fill_value: float,
    dtype: DataType | None = None,
    layout: Layout | None = None,
    memory_config: Memory = None,
) -> Tensor:
    return full_like(input, fill_value, dtype, layout, None, memory_config)
