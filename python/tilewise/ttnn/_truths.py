"""Functions that give true or false, which TT-NN stores as 1 and 0 in the dtype of the input."""

from collections.abc import Callable
from typing import Any

import tilewise as tw


def spans(a: Any, b: Any) -> bool:
    """Whether `a` is a tensor with the shape that it and `b` broadcast to."""
    if not isinstance(a, tw.Tensor):
        return False
    if not isinstance(b, tw.Tensor):
        return True
    whole, part = a.shape, b.shape
    return whole == part or (
        len(part) <= len(whole)
        and all(size in (1, full) for size, full in zip(part[::-1], whole[::-1], strict=False))
    )


def _of_one(test: Callable[..., tw.Tensor]) -> Callable[[tw.Tensor], tw.Tensor]:
    return lambda x: test(x, out=tw.empty_like(x))


def _of_two(test: Callable[..., tw.Tensor]) -> Callable[..., tw.Tensor]:
    """The result is bool only if it does not have the shape of the first operand."""

    def apply(a: Any, b: Any, out: tw.Tensor | None = None) -> tw.Tensor:
        return test(a, b, out=tw.empty_like(a) if out is None and spans(a, b) else out)

    return apply


isfinite, isinf, isnan = map(_of_one, [tw.isfinite, tw.isinf, tw.isnan])
logical_not = _of_one(tw.logical_not)
eq, ne, lt, le, gt, ge = map(_of_two, [tw.eq, tw.ne, tw.lt, tw.le, tw.gt, tw.ge])
logical_and, logical_or, logical_xor = map(_of_two, [tw.logical_and, tw.logical_or, tw.logical_xor])
OF_TWO = (eq, ne, lt, le, gt, ge, logical_and, logical_or, logical_xor)
