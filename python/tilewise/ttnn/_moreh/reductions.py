"""Reductions, scans and the loss. Without `keepdim`, the last two dims are still kept."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import tilewise as tw

from .._gradients import gradients
from .._norms import vector
from .._op import Common, op
from .._reductions import cumsum
from .._tensor import Tensor
from ..types import Sizes

if TYPE_CHECKING:
    from typing_extensions import Unpack


Dims = int | Sequence[int] | None


def _dims(dim: Dims) -> Dims:
    return dim if isinstance(dim, int) else dim or None


def _shaped(kept: tw.Tensor, dim: Dims, keepdim: bool) -> tw.Tensor:
    named = range(kept.ndim) if _dims(dim) is None else tw.asarray(dim).flatten().tolist()
    return kept if keepdim else kept.squeeze([it for it in named if it % kept.ndim < kept.ndim - 2])


@op
def moreh_sum(
    input: Tensor,
    dim: Dims = None,
    *,
    keepdim: bool = False,
    output: Tensor | None = None,
    **common: Unpack[Common],
) -> Tensor:
    return input.result(
        _shaped(input.operand(common, output).sum(_dims(dim), True), dim, keepdim), common, output
    )


@op
def moreh_mean(
    input: Tensor,
    *,
    dim: Dims = None,
    keepdim: bool = False,
    divisor: float | None = None,
    output: Tensor | None = None,
    **common: Unpack[Common],
) -> Tensor:
    means = (
        input.operand(common, output).mean(_dims(dim), True)
        if divisor is None
        else input.core.sum(_dims(dim), True, tw.float32) / divisor
    )
    return input.result(_shaped(means, dim, keepdim), common, output)


@op
def moreh_norm(
    input: Tensor,
    p: float,
    *,
    dim: Dims = None,
    keepdim: bool = False,
    output: Tensor | None = None,
    **common: Unpack[Common],
) -> Tensor:
    return input.result(
        _shaped(input.operand(common, output).norm(p, _dims(dim), True), dim, keepdim),
        common,
        output,
    )


def _spread(name: str, grad: Tensor, shape: Sizes | Tensor | None, dim: Dims) -> tw.Tensor:
    """The gradient of a sum or a mean of a tensor of this shape."""
    if shape is None:
        raise ValueError(f"moreh_{name}_backward: the input's shape is needed; give input_grad")
    zeros = tw.zeros((), layout=grad.core.layout).expand(
        list(shape.shape if isinstance(shape, Tensor) else shape)
    )
    return tw.asarray(gradients(lambda x: getattr(x, name)(_dims(dim), True), grad, zeros)[0])


@op
def moreh_sum_backward(
    output_grad: Tensor,
    *,
    input: Tensor | None = None,
    dim: Dims = None,
    keepdim: bool = False,
    input_grad: Tensor | None = None,
    **common: Unpack[Common],
) -> Tensor:
    return output_grad.result(
        _spread("sum", output_grad, input or input_grad, dim), common, input_grad
    )


@op
def moreh_mean_backward(
    output_grad: Tensor,
    *,
    dim: Dims = None,
    keepdim: bool = False,
    input_grad_shape: Sizes | None = None,
    input_grad: Tensor | None = None,
    **common: Unpack[Common],
) -> Tensor:
    return output_grad.result(
        _spread("mean", output_grad, input_grad_shape or input_grad, dim), common, input_grad
    )


@op
def moreh_norm_backward(
    input: Tensor,
    output: Tensor,
    output_grad: Tensor,
    p: float,
    *,
    dim: Dims = None,
    keepdim: bool = False,
    input_grad: Tensor | None = None,
    **common: Unpack[Common],
) -> Tensor:
    (grad,) = gradients(lambda x: x.norm(p, _dims(dim), True), output_grad, input.core.float())
    return input.result(grad, common, input_grad)


@op
def moreh_cumsum(
    input: Tensor, dim: int, *, output: Tensor | None = None, **common: Unpack[Common]
) -> Tensor:
    return cumsum(input, dim, out=output, **common)


@op
def moreh_cumsum_backward(
    output_grad: Tensor, dim: int, *, input_grad: Tensor | None = None, **common: Unpack[Common]
) -> Tensor:
    return cumsum(output_grad, dim, reverse_order=True, out=input_grad, **common)


def _loss(
    scores: tw.Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str
) -> tw.Tensor:
    classes = vector(target).reshape(scores.shape[:1] + scores.shape[2:])
    return tw.nll_loss(scores, classes, vector(weight), ignore_index, reduction)


@op
def moreh_nll_loss(
    input_tensor: Tensor,
    target_tensor: Tensor,
    reduction: str,
    *,
    weight_tensor: Tensor | None = None,
    divisor_tensor: Tensor | None = None,
    ignore_index: int = -100,
    **common: Unpack[Common],
) -> Tensor:
    """Classes are dim 1. The result has at least two dims. "mean" also fills `divisor_tensor`."""
    loss = _loss(
        input_tensor.operand(common), target_tensor, weight_tensor, ignore_index, reduction
    )
    if reduction == "mean" and divisor_tensor:
        certain = tw.full((), -1.0).expand(input_tensor.core.shape)
        divisor_tensor.assign(_loss(certain, target_tensor, weight_tensor, ignore_index, "sum"))
    return input_tensor.result(loss.reshape((1,) * (2 - loss.ndim) + loss.shape), common)


def _loss_gradient(
    target: Tensor,
    grad: tw.Tensor,
    weight: Tensor | None,
    out: Tensor | None,
    ignore_index: int,
    reduction: str,
) -> Tensor:
    if out is None:
        raise ValueError("moreh_nll_loss_backward: input_grad_tensor is needed for its shape")
    zeros = tw.zeros((), layout=out.core.layout).expand(out.core.shape)
    return out.assign(
        gradients(lambda x: _loss(x, target, weight, ignore_index, reduction), grad, zeros)[0]
    )


@op
def moreh_nll_loss_backward(
    target_tensor: Tensor,
    output_grad_tensor: Tensor,
    reduction_mean: bool,
    *,
    weight_tensor: Tensor | None = None,
    input_grad_tensor: Tensor | None = None,
    divisor_tensor: Tensor | None = None,
    ignore_index: int = -100,
    **common: Unpack[Common],
) -> Tensor:
    """For the mean, it divides by `divisor_tensor`, or by what `moreh_nll_loss` would put there."""
    grad, reduction = output_grad_tensor.core.float(), "mean" if reduction_mean else "sum"
    if reduction_mean and divisor_tensor:
        grad, reduction = grad / divisor_tensor.core, "sum"
    return _loss_gradient(
        target_tensor, grad, weight_tensor, input_grad_tensor, ignore_index, reduction
    )


@op
def moreh_nll_loss_unreduced_backward(
    target_tensor: Tensor,
    output_grad_tensor: Tensor,
    *,
    weight_tensor: Tensor | None = None,
    input_grad_tensor: Tensor | None = None,
    ignore_index: int = -100,
    **common: Unpack[Common],
) -> Tensor:
    return _loss_gradient(
        target_tensor,
        output_grad_tensor.core,
        weight_tensor,
        input_grad_tensor,
        ignore_index,
        "none",
    )
