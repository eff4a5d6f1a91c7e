"""Norms and softmax."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any

import tilewise as tw

from .._norms import vector
from .._op import Common, op
from .._tensor import Tensor
from .outputs import Memory, Outputs, deliver, operands

if TYPE_CHECKING:
    from typing_extensions import Unpack


SoftmaxOp = Enum("SoftmaxOp", "SOFTMAX SOFTMIN LOGSOFTMAX")
SoftmaxOpParallelizationStrategy = Enum(
    "SoftmaxOpParallelizationStrategy", "NONE SMALL_W SMALL_H LARGE_W LARGE_H LARGE_C"
)


@op
def moreh_group_norm(
    input: Tensor,
    num_groups: int,
    eps: float = 1e-5,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    are_required_outputs: Sequence[bool] = (True, False, False),
    output: Tensor | None = None,
    mean: Tensor | None = None,
    rstd: Tensor | None = None,
    mean_memory_config: Memory = None,
    rstd_memory_config: Memory = None,
    **common: Unpack[Common],
) -> Outputs:
    """On (N, C, *). The mean and `rstd` are (1, 1, N, groups)."""
    (x,) = operands([input], [output, mean, rstd])
    normed, *stats = tw.group_norm_with_stats(x, num_groups, vector(gamma), vector(beta), eps)
    wanted = zip(stats, are_required_outputs[1:], (mean, rstd), strict=True)
    values = [
        normed,
        *(it[None, None] if required or out else None for it, required, out in wanted),
    ]
    memories = common.get("memory_config"), mean_memory_config, rstd_memory_config
    return deliver([input] * 3, values, (output, mean, rstd), memories)


@op
def moreh_group_norm_backward(
    output_grad: Tensor,
    input: Tensor,
    mean: Tensor,
    rstd: Tensor,
    num_groups: int,
    *,
    are_required_outputs: Sequence[bool] = (True, False, False),
    gamma: Tensor | None = None,
    input_grad: Tensor | None = None,
    gamma_grad: Tensor | None = None,
    beta_grad: Tensor | None = None,
    input_grad_memory_config: Memory = None,
    gamma_grad_memory_config: Memory = None,
    beta_grad_memory_config: Memory = None,
    **common: Unpack[Common],
) -> Outputs:
    """The gradients of `gamma` and `beta` are (1, 1, 1, C)."""
    centre, scale = (vector(it).reshape(input.shape[0], num_groups) for it in (mean, rstd))
    weight = None if gamma is None else vector(gamma).float()
    outs = input_grad, gamma_grad, beta_grad
    seed, x = operands([output_grad, input], outs)
    grad, *others = tw.group_norm_backward(seed, x, centre, scale, weight, *are_required_outputs)
    values = [
        grad,
        *(None if it is None else it.reshape(1, 1, 1, -1).to(input.core.layout) for it in others),
    ]
    memories = input_grad_memory_config, gamma_grad_memory_config, beta_grad_memory_config
    return deliver([input] * 3, values, outs, memories)


@op
def moreh_layer_norm(
    input: Tensor,
    normalized_dims: int,
    eps: float = 1e-5,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    output: Tensor | None = None,
    mean: Tensor | None = None,
    rstd: Tensor | None = None,
    **common: Unpack[Common],
) -> Outputs:
    """Over the last `normalized_dims` dims. The mean and `rstd` are given only if preallocated."""
    sizes = _last_sizes(input, normalized_dims)
    weight, bias = (None if it is None else vector(it).reshape(sizes) for it in (gamma, beta))
    (x,) = operands([input], [output, mean, rstd])
    normed, *stats = tw.layer_norm_with_stats(x, sizes, weight, bias, eps)
    values = [normed, *(it if out else None for it, out in zip(stats, (mean, rstd), strict=True))]
    return deliver([input] * 3, values, (output, mean, rstd), [common.get("memory_config")] * 3)


@op
def moreh_layer_norm_backward(
    output_grad: Tensor,
    input: Tensor,
    mean: Tensor,
    rstd: Tensor,
    normalized_dims: int,
    *,
    gamma: Tensor | None = None,
    input_grad: Tensor | None = None,
    gamma_grad: Tensor | None = None,
    beta_grad: Tensor | None = None,
    **common: Unpack[Common],
) -> Outputs:
    """A gradient is given only if it is preallocated."""
    sizes = _last_sizes(input, normalized_dims)
    centre, scale = (vector(it).reshape(input.core.shape[:-normalized_dims]) for it in (mean, rstd))
    outs = input_grad, gamma_grad, beta_grad
    seed, x, weight = operands([output_grad, input, gamma], outs)
    weight = None if weight is None else weight.to(tw.ROW_MAJOR).reshape(sizes)
    grads = tw.layer_norm_backward(seed, x, centre, scale, weight)
    return deliver(
        [input] * 3,
        [it if out else None for it, out in zip(grads, outs, strict=True)],
        outs,
        [None] * 3,
    )


def _last_sizes(input: Tensor, count: int) -> tuple[int, ...]:
    if not 1 <= count <= input.core.ndim:
        raise ValueError(f"moreh_layer_norm: {input.shape} does not have {count} dims to normalize")
    return input.core.shape[-count:]


def _softmax(usual: SoftmaxOp) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    def forward(
        input_tensor: Tensor,
        dim: int,
        *,
        op: SoftmaxOp = usual,
        strategy: Any = None,
        **common: Unpack[Common],
    ) -> Tensor:
        x = input_tensor.operand(common)
        x = -x if op is SoftmaxOp.SOFTMIN else x
        return input_tensor.result(
            x.log_softmax(dim) if op is SoftmaxOp.LOGSOFTMAX else x.softmax(dim), common
        )

    def backward(
        output_tensor: Tensor,
        output_grad_tensor: Tensor,
        dim: int,
        *,
        input_grad_tensor: Tensor | None = None,
        op: SoftmaxOp = usual,
        strategy: Any = None,
        memory_config: Memory = None,
        compute_kernel_config: Any = None,
    ) -> Tensor:
        seed, shares = operands([output_grad_tensor, output_tensor], [input_grad_tensor])
        grad = tw.softmax_backward(seed, shares, dim, op is SoftmaxOp.LOGSOFTMAX)
        return output_tensor.result(
            -grad if op is SoftmaxOp.SOFTMIN else grad,
            {"memory_config": memory_config},
            input_grad_tensor,
        )

    name = f"moreh_{usual.name.lower()}"
    return op(forward, name), op(backward, f"{name}_backward")


moreh_softmax, moreh_softmax_backward = _softmax(SoftmaxOp.SOFTMAX)
moreh_softmin, moreh_softmin_backward = _softmax(SoftmaxOp.SOFTMIN)
moreh_logsoftmax, moreh_logsoftmax_backward = _softmax(SoftmaxOp.LOGSOFTMAX)
