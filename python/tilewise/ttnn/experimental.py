"""The ops of `ttnn.experimental` that training uses."""

from __future__ import annotations

from typing import TYPE_CHECKING

import tilewise as tw

from . import transformer
from ._creation import seeded
from ._movement import view
from ._op import Common, lacking, op
from ._tensor import Tensor

if TYPE_CHECKING:
    from typing_extensions import Unpack


__getattr__ = lacking("ttnn.experimental")


@op
def dropout(
    input_tensor: Tensor,
    probability: float,
    scale: float,
    seed: int,
    *,
    use_per_device_seed: bool = True,
    **common: Unpack[Common],
) -> Tensor:
    """The same seed drops the same elements, though not those that the card drops.
    With `use_per_device_seed`, each device adds its id to the seed."""
    device = input_tensor.device()
    with seeded(seed + device.id() if use_per_device_seed and device else seed):
        kept = tw.dropout(
            tw.ones(input_tensor.core.shape, layout=input_tensor.core.layout), probability
        )
    return input_tensor.result(
        tw.where(kept.bool(), input_tensor.operand(common) * scale, 0), common
    )


@op
def nlp_create_qkv_heads(
    input: Tensor,
    input_kv: Tensor | None = None,
    *,
    num_heads: int,
    num_kv_heads: int | None = None,
    transpose_k_heads: bool = True,
    **common: Unpack[Common],
) -> tuple[Tensor, Tensor, Tensor]:
    """From (B, 1, S, all heads)."""
    return transformer.split_query_key_value_and_split_heads(
        _without_dim_1(input),
        input_kv and _without_dim_1(input_kv),
        num_heads=num_heads,
        num_kv_heads=num_kv_heads,
        transpose_key=transpose_k_heads,
        **common,
    )


@op
def nlp_concat_heads(input_tensor: Tensor, **common: Unpack[Common]) -> Tensor:
    """To (B, 1, S, heads * size)."""
    return input_tensor.result(
        transformer.concatenate_heads(input_tensor).core.unsqueeze(1), common
    )


def _without_dim_1(tensor: Tensor) -> Tensor:
    return view(tensor, tensor.core.squeeze(1).shape)
