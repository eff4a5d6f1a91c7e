"""TT-NN's backward ops, as the gradients of Tilewise's forward ones."""

from collections.abc import Callable, Sequence
from typing import Any

import tilewise as tw

from ._tensor import Tensor, core_of, unpacked


def gradients(
    function: Callable[..., tw.Tensor],
    grad: Tensor | tw.Tensor,
    *inputs: Tensor | tw.Tensor,
    wanted: Sequence[bool] | None = None,
) -> list[Any]:
    """Those of `function(*inputs)`, with None for each that is not `wanted`."""
    wanted = wanted or [True] * len(inputs)
    leaves = [
        unpacked(core_of(it)).detach().requires_grad_(on)
        for it, on in zip(inputs, wanted, strict=True)
    ]
    # Under fusion, a product that no gradient reads is never computed.
    with tw.enable_grad(), tw.fusion():
        result = function(*leaves)
        if any(wanted):
            result.backward(unpacked(core_of(grad)).reshape(result.shape))
        del result
    return [leaf.grad for leaf in leaves]
