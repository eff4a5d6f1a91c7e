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
from ._tensor import Tensor, alike, core_of, widened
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
    return _product(
        input_tensor_a,
        input_tensor_b,
        bias,
        transpose_a,
        transpose_b,
        activation,
        output_tile,
        optional_output_tensor,
        common,
    )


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
    return _product(
        input_tensor_a,
        input_tensor_b,
        None,
        transpose_a,
        transpose_b,
        activation,
        output_tile,
        optional_output_tensor,
        common,
    )


def _product(
    first: Tensor,
    second: Tensor,
    bias: Tensor | None,
    transpose_a: bool,
    transpose_b: bool,
    activation: Any,
    tile: Tile | None,
    out: Tensor | None,
    common: Common,
) -> Tensor:
    a, b = first.operand(common, out), second.core
    a, b = a.mT if transpose_a else a, b.mT if transpose_b else b
    if common and not activation:
        activation = getattr(common.get("program_config"), "fused_activation", None)
    if bias is None and not activation:
        value = tw.matmul(*alike(a, b))
    else:
        value = _affine(a, b, core_of(bias), activation)
    return first.result(value, common, out, None, tile.core if tile else None)


def _affine(a: tw.Tensor, b: tw.Tensor, bias: tw.Tensor | None, activation: Any) -> Any:
    """The bias and the activation get the product unrounded."""
    sizes, name = b.shape, described(activation)[0] if activation else None
    is_matrix = 2 <= len(sizes) <= max(a.ndim, 2) and b.numel() == sizes[-2] * sizes[-1] > 0
    by_column = bias is None or (bias.ndim > 0 and bias.numel() == bias.shape[-1] == sizes[-1])
    if is_matrix and by_column and (name is None or name in _FUSED):
        a, b = alike(a, b)
        if bias is not None:
            bias = bias.to(tw.ROW_MAJOR, a.dtype).flatten()
        return tw.linear(a, (b if len(sizes) == 2 else b.reshape(sizes[-2:])).T, bias, name)
    value = tw.matmul(*alike(a.float(), b))
    return activated(value if bias is None else value + bias, [activation])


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
    if result._device is input_tensor._device or result._device:
        return result
    return result.converted(tw.Tensor.detach, input_tensor._device, result._memory)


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
        widened(_matrix(weight_tensor), output_gradient_tensor.operand(common).dtype),
    )
    return output_gradient_tensor.result(grad[None, None], common, layout=tw.TILE)


def _matrix(weight: Tensor) -> tw.Tensor:
    core = weight.core
    return core if core.ndim == 2 else core.reshape(list(weight.shape.to_rank(2)))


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
        pixels, common, layout=core_layout(config.output_layout or Layout.TILE)
    )
    results: list[Any] = [output.converted(tw.Tensor.detach, device, output.memory_config())]
    results += [tuple(maps.shape[2:])] * return_output_dim + [
        (weight_tensor, bias_tensor)
    ] * return_weights_and_bias
    return tuple(results) if len(results) > 1 else results[0]
