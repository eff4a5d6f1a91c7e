"""A call of every op, for any library, on inputs that follow from one drawn shape.

The sweep times these calls, and the tests compare their values and gradients with PyTorch's.
"""

import functools
import inspect
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tilewise as tw

Shape = tuple[int, ...]


@dataclass
class Input:
    shape: Shape
    # "any", "positive", "unit" (within -1 and 1), "mask", or the size of the dim that it indexes.
    values: str | int = "any"


@dataclass
class Call:
    """`formula` takes the library, then the inputs."""

    formula: Callable[..., Any]
    inputs: list[Input]


# Takes a shape of rank 3 or 4, and one of its dims.
Recipe = Callable[[Shape, int], Call]

DOMAINS = {
    **dict.fromkeys(["sqrt", "rsqrt", "log", "log2", "log10", "log1p", "reciprocal"], "positive"),
    **dict.fromkeys(["div", "pow", "remainder", "fmod", "floor_divide", "addcdiv"], "positive"),
    **dict.fromkeys(["bitwise_left_shift", "bitwise_right_shift"], "positive"),
    **dict.fromkeys(["asin", "acos", "tan"], "unit"),
}
# Their values are not PyTorch's.
RANDOM = {"empty_like", "dropout", "rand_like", "randn_like"}
# PyTorch has no such calls, so these have tests of their own.
NO_PEER = """pad_to_tile unpad_from_tile group_norm_with_stats group_norm_backward softmax_backward
    layer_norm_with_stats layer_norm_backward adam_step sgd_step grad set_rng_state"""


def op_names() -> list[str]:
    """Of the functions that take a tensor first."""
    members = inspect.getmembers(tw._native, callable)
    pattern = r"[a-z]\w*\(\w+: [^,)]*Tensor"
    return [name for name, op in members if re.match(pattern, op.__doc__ or "")]


@functools.cache
def overloads(name: str) -> list[inspect.Signature]:
    """From the top of the op's docstring. The annotations are strings."""
    found = []
    for line in getattr(tw, name).__doc__.partition("\n\n")[0].splitlines():
        scope: dict[str, Any] = {}
        exec(f"from __future__ import annotations\ndef {line}: ...", scope)
        found.append(inspect.signature(scope[name]))
    return found


def as_list(result: Any) -> list[Any]:
    return list(result) if isinstance(result, list | tuple) else [result]


def pointwise(name: str, count: int = 1, **options: Any) -> Recipe:
    def formula(m: Any, *tensors: Any) -> Any:
        return getattr(m, name)(*tensors, **options)

    return lambda s, _: Call(formula, [Input(s, DOMAINS.get(name, "any"))] * count)


def along(name: str) -> Recipe:
    return lambda s, d: Call(lambda m, x: getattr(m, name)(x, dim=d), [Input(s)])


def of_one(formula: Callable[[Any, Any, Shape, int], Any]) -> Recipe:
    return lambda s, d: Call(lambda m, x: formula(m, x, s, d), [Input(s)])


def made_dense(view: Callable[[Any, Any, Shape, int], Any]) -> Recipe:
    """A view costs nothing, so it is timed with the copy that makes it dense."""

    def formula(m: Any, x: Any, s: Shape, d: int) -> Any:
        views = view(m, x, s, d)
        return [m.dense(it) for it in (views if isinstance(views, list | tuple) else [views])]

    return of_one(formula)


def rows(s: Shape) -> Shape:
    return math.prod(s[:-1]), s[-1]


def images(s: Shape) -> Shape:
    return (1, *s)[-4:]


def loss(name: str) -> Recipe:
    return lambda s, _: Call(
        lambda m, x, y: getattr(m, name)(x, y), [Input(rows(s)), Input(rows(s)[:1], s[-1])]
    )


def scatter(name: str) -> Recipe:
    """Its values are equal, so that it does not matter which write wins."""
    return lambda s, d: Call(
        lambda m, x, i: getattr(m, name)(x, d, i, m.ones_like(x)), [Input(s), Input(s, s[d])]
    )


def product(name: str, left: Callable[[Shape], Shape], batch: bool = False) -> Recipe:
    return lambda s, _: Call(
        lambda m, x, y: getattr(m, name)(x, y),
        [Input(left(s)), Input((*left(s)[:1][:batch], s[-1], min(s[-2], 128)))],
    )


RECIPES: dict[str, Recipe] = {
    **{name: pointwise(name) for name in ["tril", "triu", "zeros_like", "ones_like", "dropout"]},
    **{name: pointwise(name) for name in ["rand_like", "randn_like", "empty_like", "nonzero"]},
    "clamp": pointwise("clamp", min=-1, max=1),
    "full_like": pointwise("full_like", fill_value=3),
    "where": lambda s, _: Call(lambda m, *x: m.where(*x), [Input(s, "mask"), Input(s), Input(s)]),
    "masked_fill": lambda s, _: Call(
        lambda m, x, mask: m.masked_fill(x, mask, 2), [Input(s), Input(s[-2:], "mask")]
    ),
    **{
        name: along(name)
        for name in ["sum", "mean", "prod", "var", "std", "norm", "logsumexp", "amax", "amin"]
    },
    **{
        name: along(name)
        for name in ["max", "min", "argmax", "argmin", "any", "all", "count_nonzero"]
    },
    **{name: along(name) for name in ["cumsum", "softmax", "log_softmax"]},
    **dict.fromkeys(["clone", "contiguous"], made_dense(lambda m, x, s, d: x)),
    "permute": made_dense(lambda m, x, s, d: m.permute(x, (*range(1, len(s)), 0)[::-1])),
    "transpose": made_dense(lambda m, x, s, d: m.transpose(x, -2, -1)),
    "t": lambda s, _: Call(lambda m, x: m.dense(m.t(x)), [Input(rows(s))]),
    "movedim": made_dense(lambda m, x, s, d: m.movedim(x, -2, -1)),
    "narrow": made_dense(lambda m, x, s, d: m.narrow(x, d, s[d] // 4, s[d] - s[d] // 4)),
    "select": made_dense(lambda m, x, s, d: m.select(x, 0, -1)),
    "split": made_dense(lambda m, x, s, d: m.split(x, s[d] // 2 + 1, d)),
    "chunk": made_dense(lambda m, x, s, d: m.chunk(x, 2, d)),
    "unbind": made_dense(lambda m, x, s, d: m.unbind(x, 0)),
    "expand": made_dense(lambda m, x, s, d: x.expand(2, *s)),
    "unsqueeze": made_dense(lambda m, x, s, d: m.unsqueeze(x, 0)),
    "squeeze": made_dense(lambda m, x, s, d: m.squeeze(x[None], 0)),
    "view": made_dense(lambda m, x, s, d: x.view(1, *s)),
    "reshape": made_dense(lambda m, x, s, d: m.reshape(x, (-1, s[-1], s[-2]))),
    "flatten": made_dense(lambda m, x, s, d: m.flatten(x, 0, -2)),
    "unflatten": made_dense(lambda m, x, s, d: m.unflatten(x, 0, (1, -1))),
    "cat": of_one(lambda m, x, s, d: m.cat([x, x], d)),
    "stack": of_one(lambda m, x, s, d: m.stack([x, x], min(d, len(s) - 2))),
    "pad": of_one(lambda m, x, s, d: m.pad(x, (1, 2, 3, 0))),
    "flip": of_one(lambda m, x, s, d: m.flip(x, (d,))),
    "roll": of_one(lambda m, x, s, d: m.roll(x, 5, d)),
    "repeat": of_one(lambda m, x, s, d: x.repeat([1 + (i == d) for i in range(len(s))])),
    "repeat_interleave": of_one(lambda m, x, s, d: m.repeat_interleave(x, 2, d)),
    "copy_": of_one(lambda m, x, s, d: m.empty_like(x).copy_(x)),
    "fill_": of_one(lambda m, x, s, d: m.empty_like(x).fill_(2)),
    "zero_": of_one(lambda m, x, s, d: m.empty_like(x).zero_()),
    "index_select": lambda s, d: Call(
        lambda m, x, i: m.index_select(x, d, i), [Input(s), Input((s[d],), s[d])]
    ),
    "embedding": lambda s, _: Call(
        lambda m, i, x: m.embedding(i, x), [Input(s[:-1], rows(s)[0]), Input(rows(s))]
    ),
    "gather": lambda s, d: Call(lambda m, x, i: m.gather(x, d, i), [Input(s), Input(s, s[d])]),
    **dict.fromkeys(["scatter", "scatter_"], scatter("scatter")),
    **dict.fromkeys(["scatter_add", "scatter_add_"], scatter("scatter_add")),
    "matmul": product("matmul", lambda s: s),
    "mm": product("mm", rows),
    "bmm": product("bmm", lambda s: (math.prod(s[:-2]), *s[-2:]), batch=True),
    "dot": lambda s, _: Call(lambda m, x, y: m.dot(x, y), [Input((math.prod(s),))] * 2),
    "linear": lambda s, _: Call(
        lambda m, *x: m.linear(*x), [Input(s), Input((64, s[-1])), Input((64,))]
    ),
    "conv2d": lambda s, _: Call(
        lambda m, x, w: m.conv2d(x, w, padding=1), [Input(images(s)), Input((16, s[-3], 3, 3))]
    ),
    "unfold": lambda s, _: Call(lambda m, x: m.unfold(x, 2, stride=2), [Input(images(s))]),
    "fold": lambda s, _: Call(
        lambda m, x: m.fold(x, (2, 2 * s[-1]), 2, stride=2),
        [Input((math.prod(s[:-2]), s[-2] + -s[-2] % 4, s[-1]))],
    ),
    "layer_norm": lambda s, _: Call(
        lambda m, x, w, b: m.layer_norm(x, s[-1:], w, b), [Input(s), Input(s[-1:]), Input(s[-1:])]
    ),
    "rms_norm": lambda s, _: Call(
        lambda m, x, w: m.rms_norm(x, s[-1:], w, 1e-5), [Input(s), Input(s[-1:])]
    ),
    "group_norm": lambda s, _: Call(
        lambda m, x, w, b: m.group_norm(x, math.gcd(s[-3], 4), w, b),
        [Input(images(s)), Input(s[-3:-2]), Input(s[-3:-2])],
    ),
    "scaled_dot_product_attention": lambda s, _: Call(
        lambda m, *x: m.scaled_dot_product_attention(*x),
        [Input((math.ceil(images(s)[0] * s[-1] / 32), images(s)[1], min(s[-2], 256), 32))] * 3,
    ),
    "nll_loss": loss("nll_loss"),
    "cross_entropy": loss("cross_entropy"),
}


def recipes() -> dict[str, Recipe]:
    """An elementwise op needs no entry: its signature says how many tensors it takes."""
    found = {}
    for name in op_names():
        parameters = overloads(name)[0].parameters
        if name in RECIPES:
            found[name] = RECIPES[name]
        elif "out" in parameters:
            found[name] = pointwise(name, sum(it.default is it.empty for it in parameters.values()))
        elif name not in NO_PEER.split():
            raise LookupError(f"{name} has no entry in {__file__}")
    if unused := RECIPES.keys() - found.keys():
        raise LookupError(f"{__file__} has entries for no op: {', '.join(unused)}")
    return found
