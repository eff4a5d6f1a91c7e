"""Elementwise ops. A result has the dtype of the first tensor, comparisons too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import tilewise as tw

from . import _truths
from ._activations import FUNCTIONS, activated
from ._configs import GeluVariant
from ._gradients import gradients
from ._op import Common, op
from ._tensor import Tensor, core_of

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
    function = FUNCTIONS[name]

    def run(input_tensor: Tensor, **common: Unpack[Common]) -> Tensor:
        return input_tensor.result(function(input_tensor.operand(common)), common, promotes=True)

    return op(run, name)


def _binary(name: str, function: Callable[..., tw.Tensor]) -> Binary:
    """If the name ends in an underscore, the result goes to the first tensor."""
    is_in_place, is_test = name.endswith("_"), function in _truths.OF_TWO

    def run(
        input_tensor_a: Operand,
        input_tensor_b: Operand,
        *,
        activations: Sequence[Any] | None = None,
        input_tensor_a_activations: Sequence[Any] | None = None,
        input_tensor_b_activations: Sequence[Any] | None = None,
        **common: Unpack[Common],
    ) -> Tensor:
        a, b, apply = input_tensor_a, input_tensor_b, function
        first = a if isinstance(a, Tensor) else _first_tensor(name, a, b)
        if is_in_place:
            common["output_tensor"] = first
        if activations or input_tensor_a_activations or input_tensor_b_activations:
            steps = input_tensor_a_activations, input_tensor_b_activations, activations
            apply = partial(_with_activations, function, *steps)
        elif common and (out := common.get("output_tensor")):
            apply = partial(_into, out, function)
        return first.combine(apply, a, b, common, is_test)

    return op(run, name)


def _with_activations(
    function: Callable[..., tw.Tensor], of_a: Any, of_b: Any, of_result: Any, a: Any, b: Any
) -> Any:
    return activated(function(activated(a, of_a), activated(b, of_b)), of_result)


def _into(out: Tensor, function: Callable[..., tw.Tensor], a: Any, b: Any) -> tw.Tensor:
    """The result, written straight to `out` if `assign` would only copy it there."""
    core = out.core
    fits = _truths.spans(a, b) and a.shape == core.shape and a.dtype is core.dtype
    is_direct = fits and core.dtype.is_floating_point and not out._is_shared
    return function(a, b, out=core if is_direct else None)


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
eq = _binary("eq", _truths.eq)
ne = _binary("ne", _truths.ne)
lt = _binary("lt", _truths.lt)
le = _binary("le", _truths.le)
gt = _binary("gt", _truths.gt)
ge = _binary("ge", _truths.ge)
logical_and = _binary("logical_and", _truths.logical_and)
logical_or = _binary("logical_or", _truths.logical_or)
logical_xor = _binary("logical_xor", _truths.logical_xor)
bitwise_and = _binary("bitwise_and", tw.bitwise_and)
bitwise_or = _binary("bitwise_or", tw.bitwise_or)
bitwise_xor = _binary("bitwise_xor", tw.bitwise_xor)
bitwise_left_shift = _binary("bitwise_left_shift", tw.bitwise_left_shift)
bitwise_right_shift = _binary("bitwise_right_shift", tw.bitwise_right_shift)
rsub = _binary("rsub", lambda a, b, out=None: tw.sub(b, a, out=out))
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

    def quotient(a: Any, b: Any) -> Any:
        value = tw.div(a, b, rounding_mode)
        return activated(value, activations) if activations else value

    return first.combine(quotient, input_tensor_a, input_tensor_b, common)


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
    gelu_of = partial(tw.gelu, approximate=approximate or _approximation(variant))
    (grad,) = gradients(gelu_of, grad_tensor, input_tensor.operand(common, input_grad))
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
    return input_tensor.result(tw.full_like(input_tensor.operand(common), fill_value), common)


@op
def where(
    predicate: Tensor, true_value: Operand, false_value: Operand, **common: Unpack[Common]
) -> Tensor:
    first = _first_tensor("where", true_value, false_value, predicate)
    return first.combine(partial(tw.where, predicate.core.bool()), true_value, false_value, common)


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
