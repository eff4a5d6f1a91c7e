"""Matrix products, embeddings and convolution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import tilewise as tw

from ._activations import activated, described
from ._configs import Conv2dConfig, PaddingMode
from ._gradients import gradients
from ._norms import vector
from ._op import Common, op
from ._tensor import Tensor, alike, core_of
from .device import Device
from .types import Layout, Tile, core_layout

if TYPE_CHECKING:
    from typing_extensions import Unpack


# Those that `tilewise.linear` applies before it rounds.
_FUSED = ("relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh")


@op
def linear(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    bias: Tensor | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
    activation: Any = None,
    output_tile: Tile | None = None,
    optional_output_tensor: Tensor | None = None,
    **common: Unpack[Common],
) -> Tensor:
    """The weight is (in, out). A `fused_activation` of the program config is applied too."""
    a, b = input_tensor_a.operand(common, optional_output_tensor), input_tensor_b.core
    a, b = a.mT if transpose_a else a, b.mT if transpose_b else b
    activation = activation or getattr(common.get("program_config"), "fused_activation", None)
    offsets = core_of(bias)
    by_column = offsets is None or (
        offsets.ndim > 0 and offsets.numel() == offsets.shape[-1] == b.shape[-1]
    )
    is_matrix = 2 <= b.ndim <= max(a.ndim, 2) and b.numel() == b.shape[-2] * b.shape[-1] > 0
    name = described(activation)[0] if activation else None
    if is_matrix and by_column and (name is None or name in _FUSED):
        a, b = alike(a, b)
        wide = tw.float32 if a.dtype.is_block_float else a.dtype
        offsets = None if bias is None else vector(bias).to(wide)
        value = tw.linear(a, b.reshape(b.shape[-2:]).T, offsets, name)
    else:
        # What follows the product gets it unrounded.
        value = tw.matmul(*alike(a.float() if bias or activation else a, b))
        value = activated(value if offsets is None else value + offsets, [activation])
    value = value.to(layout=output_tile.core if output_tile else None)
    return input_tensor_a.result(value, common, optional_output_tensor)


@op
def matmul(
    input_tensor_a: Tensor,
    input_tensor_b: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    activation: Any = None,
    output_tile: Tile | None = None,
    optional_output_tensor: Tensor | None = None,
    **common: Unpack[Common],
) -> Tensor:
    return linear(
        input_tensor_a,
        input_tensor_b,
        transpose_a=transpose_a,
        transpose_b=transpose_b,
        activation=activation,
        output_tile=output_tile,
        optional_output_tensor=optional_output_tensor,
        **common,
    )


@op
def embedding(
    input_tensor: Tensor,
    weight: Tensor,
    *,
    padding_idx: int | None = None,
    layout: Layout | None = None,
    embeddings_type: Any = None,
    **common: Unpack[Common],
) -> Tensor:
    """From ids (B, S) or (B, 1, 1, S) to (B, S, E), in the weight's layout unless one is given."""
    ids = input_tensor.core
    ids = ids[:, 0, 0] if ids.ndim == 4 and ids.shape[1:3] == (1, 1) else ids
    ids = ids.long() if ids.dtype.is_floating_point else ids
    rows = tw.embedding(ids.to(core_layout(layout or weight.layout)), _matrix(weight))
    result = weight.result(rows, common)
    return (
        result
        if result.device()
        else result.converted(tw.Tensor.detach, input_tensor.device(), result.memory_config())
    )


@op
def embedding_bw(
    input_tensor: Tensor,
    weight_tensor: Tensor,
    output_gradient_tensor: Tensor,
    **common: Unpack[Common],
) -> Tensor:
    """The gradient of the weight, as (1, 1, rows, E) in tiles."""
    (grad,) = gradients(
        lambda table: tw.embedding(input_tensor.core, table),
        output_gradient_tensor,
        _matrix(weight_tensor),
    )
    return output_gradient_tensor.result(grad.to(tw.TILE)[None, None], common)


def _matrix(weight: Tensor) -> tw.Tensor:
    return weight.core.reshape(list(weight.shape.to_rank(2)))


@op
def conv2d(
    *,
    input_tensor: Tensor,
    weight_tensor: Tensor,
    device: Device,
    in_channels: int,
    out_channels: int,
    batch_size: int,
    input_height: int,
    input_width: int,
    kernel_size: Sequence[int],
    stride: Sequence[int] = (1, 1),
    padding: Sequence[int] = (0, 0),
    dilation: Sequence[int] = (1, 1),
    groups: int = 1,
    bias_tensor: Tensor | None = None,
    conv_config: Conv2dConfig | None = None,
    compute_config: Any = None,
    slice_config: Any = None,
    return_output_dim: bool = False,
    return_weights_and_bias: bool = False,
    **common: Unpack[Common],
) -> Any:
    """From channels-last images and a weight (out, in, height, width) to (1, 1, pixels, out).

    `padding` is (height, width) or (top, bottom, left, right). The weights come back as they are.
    """
    config = conv_config or Conv2dConfig()
    sizes = [out_channels, in_channels // groups, *kernel_size]
    if weight_tensor.shape != sizes:
        raise ValueError(f"conv2d: the weight must be {sizes}, not {weight_tensor.shape}")
    images = input_tensor.core.to(tw.ROW_MAJOR, tw.float32).reshape(
        batch_size, input_height, input_width, -1
    )[..., :in_channels]
    top, bottom, left, right = (
        padding if len(padding) == 4 else [it for it in padding for _ in "ab"]
    )
    mode = "replicate" if config.padding_mode is PaddingMode.Replicate else "constant"
    images = tw.pad(images, (0, 0, left, right, top, bottom), mode) if any(padding) else images
    maps = tw.conv2d(
        images.permute(0, 3, 1, 2),
        weight_tensor.core.float(),
        vector(bias_tensor),
        stride,
        0,
        dilation,
        groups,
    )
    pixels = (
        activated(maps, [config.activation]).permute(0, 2, 3, 1).reshape(1, 1, -1, out_channels)
    )
    output = input_tensor.result(
        pixels.to(core_layout(config.output_layout or Layout.TILE)), common
    )
    results: list[Any] = [output.converted(tw.Tensor.detach, device, output.memory_config())]
    results += [tuple(maps.shape[2:])] * return_output_dim + [
        (weight_tensor, bias_tensor)
    ] * return_weights_and_bias
    return tuple(results) if len(results) > 1 else results[0]
