"""Matrix products. A gradient is summed over the dims that were broadcast."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import tilewise as tw

from .._gradients import gradients
from .._op import Common, op
from .._products import linear
from .._tensor import Tensor, alike
from .outputs import Memory, Outputs, deliver, operands

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _product(a: tw.Tensor, b: tw.Tensor) -> tw.Tensor:
    """Two rows (1, 1, 1, L) give their inner product."""
    are_rows = a.ndim == 4 and a.shape == b.shape and a.shape[:3] == (1, 1, 1)
    return _matmul(a, b.mT if are_rows else b)


def _matmul(a: tw.Tensor, b: tw.Tensor) -> tw.Tensor:
    """A product whose gradients are rounded only after they are summed over the batch."""
    if 2 <= b.ndim <= a.ndim and set(b.shape[:-2]) <= {1}:
        b = b.reshape(b.shape[-2:])
    elif a.shape[:-2] != b.shape[:-2]:
        a = a.float()
    return tw.matmul(*alike(a, b))


@op
def moreh_matmul(
    input: Tensor,
    other: Tensor,
    *,
    transpose_input: bool = False,
    transpose_other: bool = False,
    output: Tensor | None = None,
    bias: Tensor | None = None,
    **common: Unpack[Common],
) -> Tensor:
    if bias is None and not transpose_input and not transpose_other:
        return input.result(_product(input.operand(common, output), other.core), common, output)
    return linear(
        input,
        other,
        bias=bias,
        transpose_a=transpose_input,
        transpose_b=transpose_other,
        optional_output_tensor=output,
        **common,
    )


@op
def moreh_matmul_backward(
    output_grad: Tensor,
    input_a: Tensor,
    input_b: Tensor,
    *,
    are_required_outputs: Sequence[bool] = (True, True),
    input_a_grad: Tensor | None = None,
    input_b_grad: Tensor | None = None,
    **common: Unpack[Common],
) -> Outputs:
    factors = operands([input_a, input_b], [input_a_grad, input_b_grad])
    grads = gradients(_product, output_grad, *factors, wanted=are_required_outputs)
    return deliver(
        [input_a, input_b], grads, [input_a_grad, input_b_grad], [common.get("memory_config")] * 2
    )


@op
def moreh_bmm(
    input: Tensor, mat2: Tensor, *, output: Tensor | None = None, **common: Unpack[Common]
) -> Tensor:
    return input.result(tw.bmm(*alike(input.operand(common, output), mat2.core)), common, output)


@op
def moreh_bmm_backward(
    output_grad: Tensor,
    input: Tensor,
    mat2: Tensor,
    *,
    are_required_outputs: Sequence[bool] = (True, True),
    input_grad: Tensor | None = None,
    mat2_grad: Tensor | None = None,
    input_grad_memory_config: Memory = None,
    mat2_grad_memory_config: Memory = None,
    **common: Unpack[Common],
) -> Outputs:
    factors = operands([input, mat2], [input_grad, mat2_grad])
    grads = gradients(_product, output_grad, *factors, wanted=are_required_outputs)
    return deliver(
        [input, mat2],
        grads,
        [input_grad, mat2_grad],
        [input_grad_memory_config, mat2_grad_memory_config],
    )


def _dot(a: tw.Tensor, b: tw.Tensor) -> tw.Tensor:
    return tw.dot(*alike(a.flatten(), b.flatten())).reshape([1] * a.ndim)


@op
def moreh_dot(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    output: Tensor | None = None,
    **common: Unpack[Common],
) -> Tensor:
    return input_tensor_a.result(
        _dot(input_tensor_a.operand(common, output), input_tensor_b.core), common, output
    )


@op
def moreh_dot_backward(
    output_grad: Tensor,
    input: Tensor,
    other: Tensor,
    *,
    input_grad: Tensor | None = None,
    other_grad: Tensor | None = None,
    **common: Unpack[Common],
) -> Outputs:
    """A gradient is given only if it is preallocated."""
    factors = operands([input, other], [input_grad, other_grad])
    grads = gradients(_dot, output_grad, *factors, wanted=[bool(input_grad), bool(other_grad)])
    return deliver([input, other], grads, [input_grad, other_grad], [None] * 2)


@op
def moreh_linear(
    input: Tensor,
    weight: Tensor,
    *,
    bias: Tensor | None = None,
    output: Tensor | None = None,
    **common: Unpack[Common],
) -> Tensor:
    """The weight is (out, in)."""
    return linear(
        input, weight, bias=bias, transpose_b=True, optional_output_tensor=output, **common
    )


@op
def moreh_linear_backward(
    output_grad: Tensor,
    input: Tensor,
    weight: Tensor,
    *,
    are_required_outputs: Sequence[bool] = (True, True, True),
    bias: Tensor | None = None,
    input_grad: Tensor | None = None,
    weight_grad: Tensor | None = None,
    bias_grad: Tensor | None = None,
    input_grad_memory_config: Memory = None,
    weight_grad_memory_config: Memory = None,
    bias_grad_memory_config: Memory = None,
    **common: Unpack[Common],
) -> Outputs:
    *wanted, wants_bias = are_required_outputs
    factors = operands([input, weight], [input_grad, weight_grad])
    grads = gradients(lambda x, w: _matmul(x, w.mT), output_grad, *factors, wanted=wanted)
    offsets = bias or bias_grad
    shape = offsets.core.shape if offsets else (1, output_grad.shape[-1])
    zeros = tw.zeros(shape, layout=output_grad.core.layout)
    grads += gradients(
        lambda it: it.expand((1,) * it.ndim + output_grad.core.shape),
        output_grad,
        zeros,
        wanted=[wants_bias],
    )
    memories = input_grad_memory_config, weight_grad_memory_config, bias_grad_memory_config
    return deliver(
        [input, weight, offsets or weight], grads, [input_grad, weight_grad, bias_grad], memories
    )
