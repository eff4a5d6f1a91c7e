"""Optimizers. Their outputs may be their inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import tilewise as tw

from .._op import Common, op
from .._tensor import Tensor, unpacked
from .outputs import Memory, Outputs, deliver, operands

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _adam(name: str, usual_decay: float) -> Callable[..., Outputs]:
    def run(
        param_in: Tensor,
        grad: Tensor,
        exp_avg_in: Tensor,
        exp_avg_sq_in: Tensor,
        lr: float = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        weight_decay: float = usual_decay,
        step: int = 0,
        amsgrad: bool = False,
        *,
        max_exp_avg_sq_in: Tensor | None = None,
        param_out: Tensor | None = None,
        exp_avg_out: Tensor | None = None,
        exp_avg_sq_out: Tensor | None = None,
        max_exp_avg_sq_out: Tensor | None = None,
        **common: Unpack[Common],
    ) -> Outputs:
        """`step` counts from 1."""
        if amsgrad and max_exp_avg_sq_in is None:
            raise ValueError(f"{name}: amsgrad needs max_exp_avg_sq_in")
        state = exp_avg_in, exp_avg_sq_in, max_exp_avg_sq_in if amsgrad else None
        outs = param_out, exp_avg_out, exp_avg_sq_out, max_exp_avg_sq_out
        param, slope, mean, square, largest = operands([param_in, grad, *state], outs)
        values = tw.adam_step(
            param,
            slope,
            mean,
            square,
            largest,
            step,
            lr,
            beta1,
            beta2,
            eps,
            weight_decay,
            name == "moreh_adamw",
        )
        return deliver([param_in] * 4, values, outs, [common.get("memory_config")] * 4)

    return op(run, name)


moreh_adam = _adam("moreh_adam", 0)
moreh_adamw = _adam("moreh_adamw", 1e-2)


@op
def moreh_sgd(
    param_in: Tensor,
    grad: Tensor,
    momentum_buffer_in: Tensor | None = None,
    param_out: Tensor | None = None,
    momentum_buffer_out: Tensor | None = None,
    lr: float = 1e-3,
    momentum: float = 0,
    dampening: float = 0,
    weight_decay: float = 0,
    nesterov: bool = False,
    *,
    momentum_initialized: bool,
    param_out_memory_config: Memory = None,
    momentum_buffer_out_memory_config: Memory = None,
    **common: Unpack[Common],
) -> Outputs:
    outs = param_out, momentum_buffer_out
    state = momentum_buffer_in if momentum_initialized else None
    param, slope, buffer = operands([param_in, grad, state], outs)
    values = tw.sgd_step(param, slope, buffer, lr, momentum, dampening, weight_decay, nesterov)
    return deliver(
        [param_in] * 2,
        values,
        outs,
        [param_out_memory_config, momentum_buffer_out_memory_config],
    )


@op
def moreh_clip_grad_norm(
    inputs: Sequence[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    *,
    total_norm: Tensor | None = None,
    **common: Unpack[Common],
) -> Tensor:
    """Scales `inputs`, which are the gradients, in place. Returns their norm as (1, 1)."""
    if not inputs:
        raise ValueError("moreh_clip_grad_norm: there must be at least one tensor")
    owners = [unpacked(it.core).detach() for it in inputs]
    for owner in owners:
        owner.grad = owner.detach()
    norm = tw.clip_grad_norm_(owners, max_norm, norm_type, error_if_nonfinite)
    for tensor, owner in zip(inputs, owners, strict=True):
        tensor.core.copy_(owner)
    return inputs[0].result(norm.reshape(1, 1).to(tw.TILE), common, total_norm)
