"""Reductions and scans."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

import tilewise as tw

from ._op import Common, op
from ._tensor import Tensor
from .types import Layout, core_layout, uint32

if TYPE_CHECKING:
    from typing_extensions import Unpack


Dims = int | Sequence[int] | None


class Reduction(Protocol):
    def __call__(
        self,
        input_tensor: Tensor,
        dim: Dims = None,
        keepdim: bool = False,
        *,
        scalar: float = 1,
        correction: bool | None = None,
        output_layout: Layout | None = None,
        **common: Unpack[Common],
    ) -> Tensor: ...


def _reduction(name: str, function: Callable[..., tw.Tensor]) -> Reduction:
    has_correction = name in ("var", "std")

    def run(
        input_tensor: Tensor,
        dim: Dims = None,
        keepdim: bool = False,
        *,
        scalar: float = 1,
        correction: bool | None = None,
        output_layout: Layout | None = None,
        **common: Unpack[Common],
    ) -> Tensor:
        """`scalar` multiplies the elements first."""
        core = input_tensor.operand(common) if scalar == 1 else input_tensor.core.float() * scalar
        if has_correction:
            value = function(core, dim, keepdim=keepdim, unbiased=correction)
        else:
            value = function(core, dim, keepdim)
        return input_tensor.result(
            value, common, layout=output_layout and core_layout(output_layout)
        )

    return op(run, name)


sum = _reduction("sum", tw.sum)
prod = _reduction("prod", tw.prod)
mean = _reduction("mean", tw.mean)
max = _reduction("max", tw.amax)
min = _reduction("min", tw.amin)
var = _reduction("var", tw.var)
std = _reduction("std", tw.std)


@op
def argmax(
    input_tensor: Tensor, dim: int | None = None, keepdim: bool = False, **common: Unpack[Common]
) -> Tensor:
    """Row-major uint32."""
    core = input_tensor.core
    # No index of so few elements needs a check of its range.
    narrow = tw.uint32 if core.numel() <= 2**32 else None
    indices = core.argmax(dim, keepdim).to(dtype=narrow, layout=tw.ROW_MAJOR)
    return input_tensor.result(indices, {"dtype": uint32, **common})


@op
def cumsum(
    input: Tensor,
    dim: int,
    *,
    reverse_order: bool = False,
    out: Tensor | None = None,
    disable_compensated_sum: bool = False,
    **common: Unpack[Common],
) -> Tensor:
    dtype = common.get("dtype")
    core = (
        input.core.float() if dtype and dtype.core.is_floating_point else input.operand(common, out)
    )
    sums = core.flip([dim]).cumsum(dim).flip([dim]) if reverse_order else core.cumsum(dim)
    return input.result(sums, common, out)
