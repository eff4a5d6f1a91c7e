"""Functions of one tensor by name, as matmul, conv2d and the binary ops take them."""

from collections.abc import Callable, Iterable
from enum import Enum
from functools import partial
from typing import Any

import tilewise as tw

from . import _truths

_SAME_NAME = "abs acos asin atan ceil cos cosh erf exp exp2 expm1 floor frac hardsigmoid"
_SAME_NAME += " hardswish log log10 log1p log2 bitwise_not mish neg reciprocal relu rsqrt sign"
_SAME_NAME += " silu sin sinh sqrt square tan tanh trunc sigmoid gelu"

FUNCTIONS: dict[str, Callable[[tw.Tensor], tw.Tensor]] = {
    **{name: getattr(tw, name) for name in _SAME_NAME.split()},
    **{name: getattr(_truths, name) for name in ["isfinite", "isinf", "isnan", "logical_not"]},
    **{
        f"{name}z": partial(getattr(_truths, name), b=0)
        for name in ["eq", "ne", "gt", "lt", "ge", "le"]
    },
    "recip": tw.reciprocal,
    "swish": tw.silu,
    "gelu_approx": tw.gelu,
    "gelu_tanh": lambda x: tw.gelu(x, "tanh"),
    "relu6": lambda x: tw.clamp(x, 0, 6),
    "identity": lambda x: x,
}

# The parameters of the others only choose an approximation.
WITH_PARAMETERS: dict[str, Callable[..., tw.Tensor]] = {
    "leaky_relu": tw.leaky_relu,
    "elu": tw.elu,
    "softplus": tw.softplus,
    "hardtanh": tw.hardtanh,
    "power": tw.pow,
    "relu_max": lambda x, limit: tw.clamp(x, 0, limit),
    "add_unary_sfpu": tw.add,
    "sub_unary_sfpu": tw.sub,
    "mul_unary_sfpu": tw.mul,
    "div_unary_sfpu": tw.div,
}

UnaryOpType = Enum("UnaryOpType", [name.upper() for name in FUNCTIONS | WITH_PARAMETERS])  # type: ignore[misc]


class UnaryWithParam:
    def __init__(self, op_type: Any, *params: float) -> None:
        self.op_type, self.params = op_type, params


def described(activation: Any) -> tuple[str, tuple[float, ...]]:
    """The name and parameters of a string, a `UnaryOpType`, or a `UnaryWithParam` or its parts."""
    if isinstance(activation, tuple | list):
        activation = UnaryWithParam(*activation)
    if isinstance(activation, UnaryWithParam):
        return described(activation.op_type)[0], activation.params
    name = activation.name.lower() if isinstance(activation, UnaryOpType) else activation
    if name not in FUNCTIONS and name not in WITH_PARAMETERS:
        raise ValueError(f"Tilewise does not implement the activation {activation!r}")
    return name, ()


def activated(value: Any, activations: Iterable[Any] | None) -> Any:
    for name, params in (described(it) for it in activations or () if it):
        result = (
            FUNCTIONS[name](value) if name in FUNCTIONS else WITH_PARAMETERS[name](value, *params)
        )
        value = result.to(value.dtype)
    return value
