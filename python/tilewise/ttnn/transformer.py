"""The helpers of attention."""

from __future__ import annotations

from typing import TYPE_CHECKING

import tilewise as tw

from ._norms import scale_mask_softmax
from ._op import Common, lacking, op
from ._tensor import Tensor, core_of

if TYPE_CHECKING:
    from typing_extensions import Unpack


__getattr__ = lacking("ttnn.transformer")


@op
def split_query_key_value_and_split_heads(
    input_tensor: Tensor,
    kv_input_tensor: Tensor | None = None,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    transpose_key: bool = True,
    **common: Unpack[Common],
) -> tuple[Tensor, Tensor, Tensor]:
    """From (B, S, all heads) to (B, heads, S, size) each. The key's last two dims are swapped."""
    shared = num_kv_heads or num_heads
    if kv_input_tensor is None:
        parts = input_tensor.core.unflatten(-1, (num_heads + 2 * shared, -1)).split(
            [num_heads, shared, shared], -2
        )
    else:
        pairs = kv_input_tensor.core.unflatten(-1, (2 * shared, -1))
        parts = (input_tensor.core.unflatten(-1, (num_heads, -1)), *pairs.chunk(2, -2))
    query, key, value = (part.transpose(-3, -2) for part in parts)
    source = kv_input_tensor or input_tensor
    return (
        input_tensor.result(query, common),
        source.result(key.mT if transpose_key else key, common),
        source.result(value, common),
    )


@op
def concatenate_heads(input_tensor: Tensor, **common: Unpack[Common]) -> Tensor:
    """From (B, heads, S, size) to (B, S, heads * size)."""
    return input_tensor.result(tw.cat(input_tensor.core.unbind(-3), -1), common)


@op
def attention_softmax(
    tensor: Tensor,
    *,
    head_size: int | None = None,
    attention_mask: Tensor | None = None,
    causal_mask: bool | None = False,
    **common: Unpack[Common],
) -> Tensor:
    """The softmax of `tensor / sqrt(head_size) + attention_mask`."""
    return scale_mask_softmax(
        tensor,
        head_size**-0.5 if head_size else None,
        attention_mask,
        is_causal_mask=bool(causal_mask),
        **common,
    )


@op
def attention_softmax_(
    tensor: Tensor,
    *,
    head_size: int | None = None,
    attention_mask: Tensor | None = None,
    causal_mask: bool | None = False,
    **common: Unpack[Common],
) -> Tensor:
    return attention_softmax(
        tensor,
        head_size=head_size,
        attention_mask=attention_mask,
        causal_mask=causal_mask,
        output_tensor=tensor,
    )


@op
def scaled_dot_product_attention(
    input_tensor_q: Tensor,
    input_tensor_k: Tensor,
    input_tensor_v: Tensor,
    *,
    attn_mask: Tensor | None = None,
    is_causal: bool = True,
    scale: float | None = None,
    **common: Unpack[Common],
) -> Tensor:
    """Unlike PyTorch's, it is causal unless that is turned off."""
    if is_causal and attn_mask is not None:
        raise ValueError("scaled_dot_product_attention: an attn_mask needs is_causal=False")
    tensors = [input_tensor_q.operand(common), input_tensor_k.core, input_tensor_v.core]
    query, key, value = (
        tensors if len({it.dtype for it in tensors}) == 1 else [it.float() for it in tensors]
    )
    attended = tw.scaled_dot_product_attention(
        query, key, value, core_of(attn_mask), 0, is_causal, scale, query.ndim > 2
    )
    return input_tensor_q.result(attended, common)
