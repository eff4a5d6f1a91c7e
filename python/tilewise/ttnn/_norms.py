"""Norms and softmax. TT-NN's epsilon is 1e-12 unless it is given."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import tilewise as tw

from ._op import Common, op
from ._tensor import Tensor
from .types import TILE_SIZE

if TYPE_CHECKING:
    from typing_extensions import Unpack


@op
def softmax(input_tensor: Tensor, dim: int = -1, **common: Unpack[Common]) -> Tensor:
    return input_tensor.result(input_tensor.operand(common).softmax(dim), common)


@op
def softmax_in_place(input_tensor: Tensor, dim: int = -1, **common: Unpack[Common]) -> Tensor:
    if common.get("dtype") or common.get("output_tensor"):
        raise TypeError("ttnn.softmax_in_place writes to its input: it has no dtype or output")
    return input_tensor.assign(input_tensor.core.softmax(dim))


@op
def scale_mask_softmax(
    input_tensor: Tensor,
    scale: float | None = None,
    mask: Tensor | None = None,
    *,
    is_causal_mask: bool = False,
    **common: Unpack[Common],
) -> Tensor:
    """The softmax of `input_tensor * scale + mask`. Only a causal mask has more than one row."""
    offsets = (
        None if mask is None else _mask_rows(mask.core, input_tensor.shape[-1], is_causal_mask)
    )
    with tw.fusion():
        scores = input_tensor.core.float() * (1 if scale is None else scale)
        scores = scores if offsets is None else scores + offsets
    return input_tensor.result(scores.softmax(-1), common)


@op
def scale_mask_softmax_in_place(
    input_tensor: Tensor,
    scale: float | None = None,
    mask: Tensor | None = None,
    *,
    is_causal_mask: bool = False,
    **common: Unpack[Common],
) -> Tensor:
    return scale_mask_softmax(
        input_tensor, scale, mask, is_causal_mask=is_causal_mask, output_tensor=input_tensor
    )


@op
def layer_norm(
    input_tensor: Tensor,
    *,
    epsilon: float = 1e-12,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    residual_input_tensor: Tensor | None = None,
    recip_tensor: Tensor | None = None,
    **common: Unpack[Common],
) -> Tensor:
    x = _with_residual(input_tensor.operand(common), residual_input_tensor)
    return input_tensor.result(
        tw.layer_norm(x, x.shape[-1], vector(weight), vector(bias), epsilon), common
    )


@op
def rms_norm(
    input_tensor: Tensor,
    *,
    epsilon: float = 1e-12,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    residual_input_tensor: Tensor | None = None,
    **common: Unpack[Common],
) -> Tensor:
    x = _with_residual(input_tensor.operand(common), residual_input_tensor)
    normed = tw.rms_norm(x if bias is None else x.float(), x.shape[-1], vector(weight), epsilon)
    return input_tensor.result(normed if bias is None else normed + vector(bias), common)


def _mask_rows(mask: tw.Tensor, width: int, is_causal: bool) -> tw.Tensor:
    """A row-major mask may have its one row folded into lines of 32."""
    if mask.ndim > 1 and not is_causal:
        is_folded = not mask.layout.is_tiled and mask.shape[-2:] == (width / TILE_SIZE, TILE_SIZE)
        mask = mask.flatten(-2).unsqueeze(-2) if is_folded else mask[..., :1, :]
    return mask.float()


def _with_residual(x: tw.Tensor, residual: Tensor | None) -> tw.Tensor:
    return x if residual is None else x + residual.core


def vector(parameter: Tensor | None) -> Any:
    """A weight or bias of any shape as one dim, or None."""
    return None if parameter is None else parameter.core.to(tw.ROW_MAJOR).flatten()
