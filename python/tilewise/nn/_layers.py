"""The layers whose parameters and arithmetic are in C++."""

from collections.abc import Sequence
from typing import Any, ClassVar

from .. import _native
from .._native import Parameter, Tensor
from ._module import Module


class _Layer(Module):
    _core_class: ClassVar[Any]
    # The arguments of the core's constructor.
    _arguments: dict[str, Any]

    def _build(self, core: Any = None, **arguments: Any) -> None:
        vars(self).update(arguments, _arguments=arguments)
        vars(self)["_core"] = core or self._core_class(*arguments.values())
        own = {name: it for name, it in self._core.named_parameters() if "." not in name}
        vars(self).update(weight=None, bias=None)
        vars(self).update({name: Parameter._of(leaf) for name, leaf in own.items()})

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("_arguments", ()) and hasattr(self._core, name):
            setattr(self._core, name, value)
            self._arguments[name] = value
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The initial values are thrown away, so they must not use up random numbers.
        random_state = _native.get_rng_state()
        self._build(**state["_arguments"])
        _native.set_rng_state(random_state)
        super().__setstate__(state)

    def forward(self, input: Tensor) -> Tensor:
        result: Tensor = self._core.forward(input)
        return result

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self._arguments.items())


class Linear(_Layer):
    """`input @ weight.T + bias`."""

    _core_class = _native._Linear
    weight: Tensor
    bias: Tensor | None

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self._build(in_features=in_features, out_features=out_features, bias=bias)


class Embedding(_Layer):
    """A table of vectors. The result has the layout of the indices."""

    _core_class = _native._Embedding
    weight: Tensor

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None
    ) -> None:
        self._build(
            num_embeddings=num_embeddings, embedding_dim=embedding_dim, padding_idx=padding_idx
        )


class LayerNorm(_Layer):
    """`layer_norm` with a weight and a bias to learn."""

    _core_class = _native._LayerNorm
    weight: Tensor | None
    bias: Tensor | None

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        shape = (
            tuple(normalized_shape)
            if isinstance(normalized_shape, Sequence)
            else (normalized_shape,)
        )
        self._build(
            normalized_shape=shape, eps=eps, elementwise_affine=elementwise_affine, bias=bias
        )


class GroupNorm(_Layer):
    """`group_norm` with a weight and a bias to learn."""

    _core_class = _native._GroupNorm
    weight: Tensor | None
    bias: Tensor | None

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True
    ) -> None:
        self._build(num_groups=num_groups, num_channels=num_channels, eps=eps, affine=affine)


class Dropout(_Layer):
    """`dropout` while the module is training."""

    _core_class = _native._Dropout

    def __init__(self, p: float = 0.5) -> None:
        self._build(p=p)


class MultiheadAttention(_Layer):
    """Inputs are (length, batch, width), or with `batch_first` (batch, length, width).

    A bool mask is true where a key is hidden. Pass `need_weights=False` for the fused kernel, whose
    memory is linear in the length.
    """

    _core_class = _native._MultiheadAttention
    in_proj_weight: Tensor
    in_proj_bias: Tensor | None = None
    out_proj: Linear

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        batch_first: bool = False,
    ) -> None:
        self._build(
            embed_dim=embed_dim,
            num_heads=num_heads,
            dropout=dropout,
            bias=bias,
            batch_first=batch_first,
        )
        out_proj = Linear.__new__(Linear)
        out_proj._build(
            self._core.child("out_proj"), in_features=embed_dim, out_features=embed_dim, bias=bias
        )
        vars(self)["out_proj"] = out_proj

    def forward(  # type: ignore[override]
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
        options = key_padding_mask, attn_mask, is_causal, need_weights, average_attn_weights
        result: tuple[Tensor, Tensor | None] = self._core.attend(query, key, value, *options)
        return result
