"""Several results, each optional and perhaps preallocated."""

from collections.abc import Sequence

import tilewise as tw

from .._memory import MemoryConfig
from .._tensor import Tensor

Outputs = list[Tensor | None]
Memory = MemoryConfig | None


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
