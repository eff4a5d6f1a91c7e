"""Data movement. Only `view` and `narrow` alias their input."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence, Sized
from typing import TYPE_CHECKING, Any

import tilewise as tw

from ._op import Common, op
from ._tensor import Tensor, widened
from .types import DataType, Layout, Shape, Sizes, Tile, core_layout

if TYPE_CHECKING:
    from typing_extensions import Unpack


@op
def reshape(
    input_tensor: Tensor,
    shape: Sizes | None = None,
    padded_shape: Sizes | None = None,
    *,
    logical_shape: Sizes = (),
    pad_value: float | None = None,
    **common: Unpack[Common],
) -> Tensor:
    sizes = list(logical_shape if shape is None else shape)
    if padded_shape is None or -1 in sizes or math.prod(sizes) == input_tensor.logical_volume():
        value = input_tensor.core.reshape(sizes)
    else:
        whole = input_tensor.with_padding().reshape(list(padded_shape))
        value = whole[tuple(map(builtins.slice, Shape(sizes).to_rank(whole.ndim)))].reshape(sizes)
    return input_tensor.result(value, common, pad_value=pad_value)


@op
def view(input_tensor: Tensor, shape: Sizes) -> Tensor:
    return _alias(input_tensor, input_tensor.core.view(list(shape)))


@op
def narrow(input_tensor: Tensor, dim: int, start: int, length: int) -> Tensor:
    return _alias(input_tensor, input_tensor.core.narrow(dim, start, length))


@op
def permute(
    input_tensor: Tensor, dims: Sequence[int], pad_value: float | None = 0, **common: Unpack[Common]
) -> Tensor:
    return input_tensor.result(input_tensor.core.permute(list(dims)), common, pad_value=pad_value)


@op
def transpose(
    input_tensor: Tensor,
    dim1: int,
    dim2: int,
    pad_value: float | None = 0,
    **common: Unpack[Common],
) -> Tensor:
    return input_tensor.result(input_tensor.core.transpose(dim1, dim2), common, pad_value=pad_value)


@op
def split(
    input_tensor: Tensor, split_size: int | Sequence[int], dim: int = 0, **common: Unpack[Common]
) -> list[Tensor]:
    """An integer is the size of a piece, not their number."""
    return [input_tensor.result(it, common) for it in input_tensor.core.split(split_size, dim)]


@op
def chunk(input_tensor: Tensor, chunks: int, dim: int) -> list[Tensor]:
    return [input_tensor.result(it) for it in input_tensor.core.chunk(chunks, dim)]


@op
def slice(
    input_tensor: Tensor,
    slice_start: Sizes | None = None,
    slice_end: Sizes | None = None,
    slice_step: Sizes | None = None,
    *,
    starts: Sizes = (),
    ends: Sizes = (),
    steps: Sizes | None = None,
    pad_value: float | None = None,
    **common: Unpack[Common],
) -> Tensor:
    first, last = slice_start or starts, slice_end or ends
    bounds = zip(first, last, slice_step or steps or [1] * len(first), strict=True)
    key = tuple(builtins.slice(*it) for it in bounds)
    return input_tensor.result(input_tensor.core[key], common, pad_value=pad_value)


@op
def concat(
    tensors: Sequence[Tensor], dim: int = 0, *, groups: int = 1, **common: Unpack[Common]
) -> Tensor:
    """With `groups`, each tensor is cut into so many along `dim`, and the groups take turns."""
    if not tensors or groups < 1:
        raise ValueError("concat: there must be at least one tensor and one group")
    pieces = [it.core for it in tensors]
    if groups > 1:
        cuts = (it.unflatten(dim, (groups, -1)).unbind(dim % it.ndim) for it in pieces)
        pieces = [piece for group in zip(*cuts, strict=True) for piece in group]
    return tensors[0].result(tw.cat(pieces, dim), common)


@op
def stack(input_tensors: Sequence[Tensor], dim: int) -> Tensor:
    stacked = tw.stack([it.core for it in input_tensors], dim)
    return input_tensors[0].result(stacked)


@op
def pad(
    input_tensor: Tensor,
    padding: Sequence[Any] = (),
    *rest: Any,
    value: float = 0,
    output_padded_shape: Sizes = (),
    input_tensor_start: Sizes = (),
    **common: Unpack[Common],
) -> Tensor:
    """By (before, after) pairs for the last dims, or to a shape from a start. The shape grows."""
    given = list(rest)
    if given and not isinstance(given[-1], Sized):
        value = given.pop()
    starts = given[0] if given else input_tensor_start
    if starts:
        places = zip(output_padded_shape or padding, starts, input_tensor.shape, strict=True)
        padding = [(start, end - start - size) for end, start, size in places]
    amounts = [amount for pair in reversed(padding) for amount in pair]
    return input_tensor.result(tw.pad(input_tensor.operand(common), amounts, value=value), common)


@op
def squeeze(input_tensor: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    return input_tensor.result(tw.squeeze(input_tensor.core, dim))


@op
def unsqueeze(input_tensor: Tensor, dim: int) -> Tensor:
    return input_tensor.result(input_tensor.core.unsqueeze(dim))


@op
def unsqueeze_to_4D(tensor: Tensor) -> Tensor:
    return reshape(tensor, tensor.shape.to_rank(4))


@op
def repeat(
    input_tensor: Tensor,
    repeat_dims: Sizes,
    *,
    optional_output_tensor: Tensor | None = None,
    **common: Unpack[Common],
) -> Tensor:
    counts = Shape(repeat_dims).to_rank(max(len(repeat_dims), input_tensor.core.ndim))
    return input_tensor.result(
        input_tensor.core.repeat(list(counts)), common, optional_output_tensor
    )


@op
def repeat_interleave(
    input_tensor: Tensor, repeats: int, dim: int, **common: Unpack[Common]
) -> Tensor:
    return input_tensor.result(input_tensor.core.repeat_interleave(repeats, dim), common)


@op
def expand(input_tensor: Tensor, output_shape: Sizes, **common: Unpack[Common]) -> Tensor:
    return input_tensor.result(input_tensor.core.expand(list(output_shape)), common)


@op
def roll(
    input_tensor: Tensor,
    shifts: int | Sequence[int],
    dim: int | Sequence[int] | None = None,
    **common: Unpack[Common],
) -> Tensor:
    return input_tensor.result(input_tensor.core.roll(shifts, dim), common)


@op
def gather(
    input: Tensor,
    dim: int,
    index: Tensor,
    *,
    sparse_grad: bool = False,
    out: Tensor | None = None,
    **common: Unpack[Common],
) -> Tensor:
    return input.result(input.core.gather(dim, index.core), common, out)


@op
def scatter(
    input: Tensor, dim: int, index: Tensor, src: Tensor, **common: Unpack[Common]
) -> Tensor:
    return input.result(input.core.scatter(dim, index.core, src.core), common)


@op
def scatter_add(
    input: Tensor, dim: int, index: Tensor, src: Tensor, **common: Unpack[Common]
) -> Tensor:
    base = input.operand(common)
    terms = src.core if base is input.core else widened(src.core, base.dtype)
    return input.result(base.scatter_add(dim, index.core, terms), common)


@op
def tilize(input_tensor: Tensor, *, tile: Tile | None = None, **common: Unpack[Common]) -> Tensor:
    return input_tensor.result(input_tensor.core, common, layout=core_layout(Layout.TILE, tile))


@op
def untilize(input_tensor: Tensor, **common: Unpack[Common]) -> Tensor:
    return input_tensor.result(input_tensor.core, common, layout=tw.ROW_MAJOR)


@op
def tilize_with_zero_padding(
    input_tensor: Tensor, *, output_dtype: DataType | None = None, **common: Unpack[Common]
) -> Tensor:
    return input_tensor.result(
        input_tensor.core, {"dtype": output_dtype, **common}, pad_value=0, layout=tw.TILE
    )


@op
def tilize_with_val_padding(
    input_tensor: Tensor, output_tensor_shape: Sizes, pad_value: float, **common: Unpack[Common]
) -> Tensor:
    """The logical shape is kept."""
    tiled = input_tensor.result(input_tensor.core, common, pad_value=pad_value, layout=tw.TILE)
    if tiled.padded_shape == list(output_tensor_shape):
        return tiled
    return tiled.pad(output_tensor_shape, [0] * len(output_tensor_shape), pad_value)


@op
def untilize_with_unpadding(
    input_tensor: Tensor, output_tensor_end: Sizes, **common: Unpack[Common]
) -> Tensor:
    """The end is included."""
    sizes = [end + 1 for end in output_tensor_end]
    within = all(size <= limit for size, limit in zip(sizes, input_tensor.shape, strict=True))
    whole = input_tensor.core if within else input_tensor.with_padding()
    return input_tensor.result(
        whole[tuple(map(builtins.slice, sizes))], common, layout=tw.ROW_MAJOR
    )


@op
def fill_implicit_tile_padding(
    input_tensor: Tensor, fill_value: float, **common: Unpack[Common]
) -> Tensor:
    return input_tensor.result(input_tensor.core[...], common, pad_value=fill_value)


def _alias(tensor: Tensor, view: tw.Tensor) -> Tensor:
    return Tensor.wrap(view, tensor._device, tensor._memory)
