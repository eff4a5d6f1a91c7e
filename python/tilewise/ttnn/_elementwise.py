"""Elementwise ops. A result has the dtype of the first tensor, comparisons too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import tilewise as tw

from ._activations import FUNCTIONS, activated
from ._configs import GeluVariant
from ._gradients import gradients
from ._op import Common, op
from ._tensor import Tensor, core_of, unpacked

if TYPE_CHECKING:
    from typing_extensions import Unpack


Operand = Tensor | float


class Unary(Protocol):
    def __call__(self, input_tensor: Tensor, **common: Unpack[Common]) -> Tensor: ...


class Binary(Protocol):
    def __call__(
        self,
        input_tensor_a: Operand,
        input_tensor_b: Operand,
        *,
        activations: Sequence[Any] | None = None,
        input_tensor_a_activations: Sequence[Any] | None = None,
        input_tensor_b_activations: Sequence[Any] | None = None,
        **common: Unpack[Common],
    ) -> Tensor: ...


def _unary(name: str) -> Unary:
    def run(input_tensor: Tensor, **common: Unpack[Common]) -> Tensor:
        return input_tensor.combine(lambda x, _: FUNCTIONS[name](x), input_tensor, None, common)

    return op(run, name)


def _binary(name: str, function: Callable[[Any, Any], tw.Tensor]) -> Binary:
    """If the name ends in an underscore, the result goes to the first tensor."""

    def run(
        input_tensor_a: Operand,
        input_tensor_b: Operand,
        *,
        activations: Sequence[Any] | None = None,
        input_tensor_a_activations: Sequence[Any] | None = None,
        input_tensor_b_activations: Sequence[Any] | None = None,
        **common: Unpack[Common],
    ) -> Tensor:
        def whole(a: Any, b: Any) -> Any:
            a = activated(a, input_tensor_a_activations)
            b = activated(b, input_tensor_b_activations)
            a = unpacked(a) if activations and isinstance(a, tw.Tensor) else a
            return activated(function(a, b), activations)

        first = _first_tensor(name, input_tensor_a, input_tensor_b)
        if name.endswith("_"):
            common["output_tensor"] = first
        return first.combine(whole, input_tensor_a, input_tensor_b, common)

    return op(run, name)


def _first_tensor(name: str, *operands: Any) -> Tensor:
    for operand in operands:
        if isinstance(operand, Tensor):
            return operand
    raise TypeError(f"ttnn.{name} needs a ttnn.Tensor, not a {type(operands[0]).__name__}")


abs = _unary("abs")
acos = _unary("acos")
asin = _unary("asin")
atan = _unary("atan")
ceil = _unary("ceil")
cos = _unary("cos")
cosh = _unary("cosh")
erf = _unary("erf")
exp = _unary("exp")
exp2 = _unary("exp2")
expm1 = _unary("expm1")
floor = _unary("floor")
frac = _unary("frac")
hardsigmoid = _unary("hardsigmoid")
hardswish = _unary("hardswish")
isfinite = _unary("isfinite")
isinf = _unary("isinf")
isnan = _unary("isnan")
log = _unary("log")
log10 = _unary("log10")
log1p = _unary("log1p")
log2 = _unary("log2")
logical_not = _unary("logical_not")
bitwise_not = _unary("bitwise_not")
mish = _unary("mish")
neg = _unary("neg")
reciprocal = _unary("reciprocal")
relu = _unary("relu")
rsqrt = _unary("rsqrt")
sign = _unary("sign")
silu = _unary("silu")
sin = _unary("sin")
sinh = _unary("sinh")
sqrt = _unary("sqrt")
square = _unary("square")
tan = _unary("tan")
tanh = _unary("tanh")
trunc = _unary("trunc")
eqz = _unary("eqz")
nez = _unary("nez")
gtz = _unary("gtz")
ltz = _unary("ltz")
gez = _unary("gez")
lez = _unary("lez")
swish = _unary("swish")
relu6 = _unary("relu6")
identity = _unary("identity")

add = _binary("add", tw.add)
subtract = _binary("subtract", tw.sub)
multiply = _binary("multiply", tw.mul)
maximum = _binary("maximum", tw.maximum)
minimum = _binary("minimum", tw.minimum)
atan2 = _binary("atan2", tw.atan2)
remainder = _binary("remainder", tw.remainder)
fmod = _binary("fmod", tw.fmod)
floor_div = _binary("floor_div", tw.floor_divide)
eq = _binary("eq", tw.eq)
ne = _binary("ne", tw.ne)
lt = _binary("lt", tw.lt)
le = _binary("le", tw.le)
gt = _binary("gt", tw.gt)
ge = _binary("ge", tw.ge)
logical_and = _binary("logical_and", tw.logical_and)
logical_or = _binary("logical_or", tw.logical_or)
logical_xor = _binary("logical_xor", tw.logical_xor)
bitwise_and = _binary("bitwise_and", tw.bitwise_and)
bitwise_or = _binary("bitwise_or", tw.bitwise_or)
bitwise_xor = _binary("bitwise_xor", tw.bitwise_xor)
bitwise_left_shift = _binary("bitwise_left_shift", tw.bitwise_left_shift)
bitwise_right_shift = _binary("bitwise_right_shift", tw.bitwise_right_shift)
rsub = _binary("rsub", lambda a, b: tw.sub(b, a))
add_ = _binary("add_", tw.add)
subtract_ = _binary("subtract_", tw.sub)
multiply_ = _binary("multiply_", tw.mul)
divide_ = _binary("divide_", tw.div)
sub, mul, sub_, mul_, div_ = subtract, multiply, subtract_, multiply_, divide_


@op
def div(
    input_tensor_a: Operand,
    input_tensor_b: Operand,
    *,
    rounding_mode: str | None = None,
    activations: Sequence[Any] | None = None,
    **common: Unpack[Common],
) -> Tensor:
    first = _first_tensor("div", input_tensor_a, input_tensor_b)
    return first.combine(
        lambda a, b: activated(tw.div(a, b, rounding_mode), activations),
        input_tensor_a,
        input_tensor_b,
        common,
    )


divide = div


@op
def pow(input_tensor: Operand, exponent: Operand, **common: Unpack[Common]) -> Tensor:
    return _first_tensor("pow", input_tensor, exponent).combine(
        tw.pow, input_tensor, exponent, common
    )


@op
def gelu(
    input_tensor: Tensor, *, variant: GeluVariant = GeluVariant.Accurate, **common: Unpack[Common]
) -> Tensor:
    return input_tensor.result(
        tw.gelu(input_tensor.operand(common), _approximation(variant)), common
    )


@op
def gelu_bw(
    grad_tensor: Tensor,
    input_tensor: Tensor,
    *,
    variant: GeluVariant = GeluVariant.Accurate,
    approximate: str | None = None,
    input_grad: Tensor | None = None,
    **common: Unpack[Common],
) -> list[Tensor]:
    (grad,) = gradients(
        lambda x: tw.gelu(x, approximate or _approximation(variant)), grad_tensor, input_tensor
    )
    return [input_tensor.result(grad, common, input_grad)]


def _approximation(variant: GeluVariant) -> str:
    return "tanh" if variant is GeluVariant.Tanh else "none"


@op
def sigmoid(
    input_tensor: Tensor, *, vector_mode: int = 4, mode: Any = None, **common: Unpack[Common]
) -> Tensor:
    return input_tensor.result(input_tensor.operand(common).sigmoid(), common)


sigmoid_accurate = sigmoid


@op
def round(input_tensor: Tensor, *, decimals: int | None = 0, **common: Unpack[Common]) -> Tensor:
    core, scale = input_tensor.operand(common), 10.0 ** (decimals or 0)
    return input_tensor.result(
        (core.float() * scale).round() / scale if decimals else core.round(), common
    )


@op
def leaky_relu(input_tensor: Tensor, negative_slope: float, **common: Unpack[Common]) -> Tensor:
    return input_tensor.result(tw.leaky_relu(input_tensor.operand(common), negative_slope), common)


@op
def elu(input_tensor: Tensor, *, alpha: float = 1, **common: Unpack[Common]) -> Tensor:
    return input_tensor.result(tw.elu(input_tensor.operand(common), alpha), common)


@op
def softplus(
    input_tensor: Tensor, *, beta: float = 1, threshold: float = 20, **common: Unpack[Common]
) -> Tensor:
    return input_tensor.result(tw.softplus(input_tensor.operand(common), beta, threshold), common)


@op
def hardtanh(
    input_tensor: Tensor, *, min_val: float = -1, max_val: float = 1, **common: Unpack[Common]
) -> Tensor:
    return input_tensor.result(tw.hardtanh(input_tensor.operand(common), min_val, max_val), common)


@op
def clamp(
    input_tensor: Tensor,
    min: Operand | None = None,
    max: Operand | None = None,
    **common: Unpack[Common],
) -> Tensor:
    return input_tensor.result(
        tw.clamp(input_tensor.operand(common), core_of(min), core_of(max)), common
    )


clip = clamp


@op
def tril(input_tensor: Tensor, *, diagonal: int = 0, **common: Unpack[Common]) -> Tensor:
    return input_tensor.result(input_tensor.core.tril(diagonal), common)


@op
def triu(input_tensor: Tensor, *, diagonal: int = 0, **common: Unpack[Common]) -> Tensor:
    return input_tensor.result(input_tensor.core.triu(diagonal), common)


@op
def fill(input_tensor: Tensor, fill_value: float, **common: Unpack[Common]) -> Tensor:
    return input_tensor.result(tw.full_like(input_tensor.core, fill_value), common)


@op
def where(
    predicate: Tensor, true_value: Operand, false_value: Operand, **common: Unpack[Common]
) -> Tensor:
    first = _first_tensor("where", true_value, false_value, predicate)
    return first.combine(
        lambda a, b: tw.where(predicate.core != 0, a, b), true_value, false_value, common
    )


@op
def lerp(input: Tensor, end: Tensor, weight: Operand, **common: Unpack[Common]) -> Tensor:
    return input.result(tw.lerp(input.operand(common), end.core, core_of(weight)), common)


@op
def addcmul(
    input_a: Tensor, input_b: Tensor, input_c: Tensor, *, value: float = 1, **common: Unpack[Common]
) -> Tensor:
    return input_a.result(
        tw.addcmul(input_a.operand(common), input_b.core, input_c.core, value), common
    )


@op
def addcdiv(
    input_a: Tensor, input_b: Tensor, input_c: Tensor, *, value: float = 1, **common: Unpack[Common]
) -> Tensor:
    return input_a.result(
        tw.addcdiv(input_a.operand(common), input_b.core, input_c.core, value), common
    )
