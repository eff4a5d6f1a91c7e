"""New tensors. They are bfloat16 and row-major unless the arguments say otherwise."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import tilewise as tw

from ._mappers import CppTensorToMesh
from ._memory import MemoryConfig
from ._op import op
from ._placements import MeshMapperConfig
from ._tensor import Tensor
from .device import Device
from .types import DataType, Layout, Sizes, bfloat16, core_layout


def _full(
    shape: Sizes,
    fill_value: float,
    dtype: DataType | None = None,
    layout: Layout | None = None,
    device: Device | None = None,
    memory_config: MemoryConfig | None = None,
    optional_tensor: Tensor | None = None,
) -> Tensor:
    if optional_tensor is not None:
        optional_tensor.core.fill_(fill_value)
        return optional_tensor
    return Tensor.wrap(
        tw.full(list(shape), fill_value, **_form(dtype, layout)), device, memory_config
    )


def _full_like(
    tensor: Tensor,
    fill_value: float,
    dtype: DataType | None = None,
    layout: Layout | None = None,
    device: Device | None = None,
    memory_config: MemoryConfig | None = None,
    optional_tensor: Tensor | None = None,
) -> Tensor:
    if optional_tensor is not None:
        return _full((), fill_value, optional_tensor=optional_tensor)
    core = tw.full_like(
        tensor.core, fill_value, dtype=dtype and dtype.core, layout=layout and core_layout(layout)
    )
    return Tensor.wrap(core, device or tensor._device, memory_config or tensor._memory)


full, full_like = op(_full, "full"), op(_full_like, "full_like")


def _filled(name: str, value: int) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    def new(
        shape: Sizes,
        dtype: DataType | None = None,
        layout: Layout | None = None,
        device: Device | None = None,
        memory_config: MemoryConfig | None = None,
    ) -> Tensor:
        return _full(shape, value, dtype, layout, device, memory_config)

    def like(
        tensor: Tensor,
        dtype: DataType | None = None,
        layout: Layout | None = None,
        device: Device | None = None,
        memory_config: MemoryConfig | None = None,
        optional_tensor: Tensor | None = None,
    ) -> Tensor:
        return _full_like(tensor, value, dtype, layout, device, memory_config, optional_tensor)

    return op(new, name), op(like, f"{name}_like")


zeros, zeros_like = _filled("zeros", 0)
ones, ones_like = _filled("ones", 1)
empty, empty_like = _filled("empty", 0)


@op
def arange(
    start: float | None = None,
    end: float | None = None,
    step: float = 1,
    *,
    dtype: DataType | None = None,
    device: Device | None = None,
    memory_config: MemoryConfig | None = None,
    layout: Layout | None = None,
) -> Tensor:
    bounds: Any = (0, start) if end is None else (start or 0, end)
    return Tensor.wrap(
        tw.arange(bounds[0], bounds[1], step, **_form(dtype, layout)), device, memory_config
    )


@op
def rand(
    shape: Sizes,
    device: Device,
    *,
    dtype: DataType | None = None,
    layout: Layout = Layout.TILE,
    memory_config: MemoryConfig | None = None,
    low: float = 0,
    high: float = 1,
    seed: int = 0,
    mesh_mapper: MeshMapperConfig | None = None,
) -> Tensor:
    """The numbers are not the card's. A seed of 0 gives new ones each time, and on each device.
    With another seed, replicas are equal. `shape` is that before `mesh_mapper` cuts it."""
    stored = (dtype or bfloat16).core
    # Below 1 in bfloat16 too, which a rounded float32 need not be.
    drawn = stored if stored is tw.bfloat16 else tw.float32

    def draw(sizes: Sizes) -> tw.Tensor:
        shares = tw.rand(list(sizes), dtype=drawn, layout=core_layout(layout))
        if (low, high) == (0, 1):
            return shares
        values = shares.float().mul_(high - low).add_(low).to(drawn)
        # What rounds up to `high` is as much as `low` lacks.
        return values.masked_fill_(values.float() >= high, low) if low < high else values

    def put(values: tw.Tensor, place: Device | None) -> Tensor:
        return Tensor.wrap(values.to(stored), place, memory_config)

    with seeded(seed) if seed else nullcontext():
        whole = draw(shape)
    if mesh_mapper is None:
        tensor = put(whole, device)
    else:
        tensor = CppTensorToMesh(device, mesh_mapper)._map(whole, device, put)
    if not seed and tensor._parts:
        for shard in tensor._parts.values():
            shard.assign(draw(shard.shape))
    return tensor


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    state = tw.get_rng_state()
    tw.manual_seed(seed)
    try:
        yield
    finally:
        tw.set_rng_state(state)


def _form(dtype: DataType | None, layout: Layout | None) -> dict[str, Any]:
    return {"dtype": (dtype or bfloat16).core, "layout": layout and core_layout(layout)}
