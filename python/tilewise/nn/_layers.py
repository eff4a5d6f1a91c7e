"""Layers. Their initial values and their arithmetic come from C++."""

from collections.abc import Sequence

from .. import _native
from .._native import Parameter, Tensor
from ._module import Module


class _Layer(Module):
    def _register(self, initial: list[tuple[str, Tensor]]) -> None:
        for name, values in initial:
            setattr(self, name, Parameter(values))

    def extra_repr(self) -> str:
        settings = (it for it in vars(self).items() if isinstance(it[1], float | int | tuple))
        return ", ".join(f"{name}={value}" for name, value in settings)


class Linear(_Layer):
    """`input @ weight.T + bias`."""

    weight: Tensor
    bias: Tensor | None = None

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.in_features, self.out_features = in_features, out_features
        self._register(_native._linear_parameters(in_features, out_features, bias))

    def forward(self, input: Tensor) -> Tensor:
        return _native.linear(input, self.weight, self.bias)


class Embedding(_Layer):
    """A table of vectors. The result has the layout of the indices."""

    weight: Tensor

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None
    ) -> None:
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = padding_idx
        self._register(_native._embedding_parameters(num_embeddings, embedding_dim, padding_idx))

    def forward(self, input: Tensor) -> Tensor:
        return _native.embedding(input, self.weight, self.padding_idx)


class LayerNorm(_Layer):
    """`layer_norm` with a weight and a bias to learn."""

    weight: Tensor | None = None
    bias: Tensor | None = None

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        shape = normalized_shape if isinstance(normalized_shape, Sequence) else [normalized_shape]
        self.normalized_shape, self.eps = tuple(shape), eps
        self._register(_native._layer_norm_parameters(shape, eps, elementwise_affine, bias))

    def forward(self, input: Tensor) -> Tensor:
        return _native.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class GroupNorm(_Layer):
    """`group_norm` with a weight and a bias to learn."""

    weight: Tensor | None = None
    bias: Tensor | None = None

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True
    ) -> None:
        self.num_groups, self.num_channels, self.eps = num_groups, num_channels, eps
        self._register(_native._group_norm_parameters(num_groups, num_channels, eps, affine))

    def forward(self, input: Tensor) -> Tensor:
        return _native.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class Dropout(_Layer):
    """`dropout` while the module is training."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = p

    def forward(self, input: Tensor) -> Tensor:
        return _native.dropout(input, self.p, self.training)


class MultiheadAttention(_Layer):
    """Inputs are (length, batch, width), or with `batch_first` (batch, length, width).

    A bool mask is true where a key is hidden. Pass `need_weights=False` for the fused kernel, whose
    memory is linear in the length.
    """

    in_proj_weight: Tensor
    in_proj_bias: Tensor | None = None

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        batch_first: bool = False,
    ) -> None:
        self.embed_dim, self.num_heads = embed_dim, num_heads
        self.dropout, self.batch_first = dropout, batch_first
        self.out_proj = Linear(embed_dim, embed_dim, bias)
        for name, values in _native._attention_parameters(embed_dim, num_heads, dropout, bias):
            owner = self.out_proj if "." in name else self
            owner._register([(name.removeprefix("out_proj."), values)])

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        weights = self.in_proj_weight, self.in_proj_bias, self.out_proj.weight, self.out_proj.bias
        layer = (*weights, self.num_heads, self.dropout * self.training, self.batch_first)
        options = key_padding_mask, attn_mask, is_causal, need_weights, average_attn_weights
        return _native._multi_head_attention(layer, query, key, value, options)
