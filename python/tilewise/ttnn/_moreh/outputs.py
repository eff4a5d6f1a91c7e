"""Several results, each optional and perhaps preallocated."""

from collections.abc import Sequence
from typing import Any

import tilewise as tw

from .._memory import MemoryConfig
from .._tensor import Tensor, core_of, widened

Outputs = list[Tensor | None]
Memory = MemoryConfig | None


def operands(tensors: Sequence[Tensor | None], outs: Sequence[Tensor | None]) -> list[Any]:
    """The cores, in float32 if a result may be in block floats, so that it is rounded once."""
    packs = any(it.core.dtype.is_block_float for it in (*tensors, *outs) if it)
    return [widened(core_of(it), tw.float32 if packs else None) for it in tensors]


def deliver(
    like: Sequence[Tensor],
    values: Sequence[tw.Tensor | None],
    outs: Sequence[Tensor | None],
    memories: Sequence[Memory],
) -> Outputs:
    """Each value goes to its `out`, or to a new tensor like its own in `like`. None stays None."""
    rows = list(zip(like, values, outs, memories, strict=True))
    for _, value, out, _ in rows:
        if value is not None and out is not None:
            out.check_fits(value)
    return [
        None if value is None else it.result(value, {"memory_config": memory}, out)
        for it, value, out, memory in rows
    ]
