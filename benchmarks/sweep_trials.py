"""The sweep's cases: how they are drawn, their inputs, and their backward passes."""

import argparse
import functools
import itertools
import math
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import tilewise as tw
import torch
from sweep_ops import Call, Input, Shape, as_list

# The powers of two that the elements are drawn between. "thin" tiles are mostly padding.
SIZES = {"tiny": (10, 11), "small": (14, 17), "large": (20, 22), "huge": (24, 25), "thin": (18, 20)}
CHOICES = {
    "dtypes": ["float32", "bfloat16", "int32"],
    "layouts": ["ROW_MAJOR", "TILE"],
    "views": ["dense", "permuted", "sliced"],
}

OURS = types.SimpleNamespace(**vars(tw), dense=tw.clone)
PYTORCH = types.SimpleNamespace(
    **(vars(torch) | vars(torch.nn.functional)),
    dense=functools.partial(torch.clone, memory_format=torch.contiguous_format),
)


@dataclass
class Trial:
    op: str
    direction: str
    size: str
    dtype: str
    layout: str
    view: str
    shape: Shape
    dim: int

    def __str__(self) -> str:
        shape = "x".join(map(str, self.shape))
        kind = f"{self.direction:9}{self.dtype:9}{self.layout:10}{self.view:9}"
        return f"{self.op[:20]:21}{kind}{shape:>16} dim {self.dim}"


def draw_shape(rng: np.random.Generator, size: str, layout: str) -> Shape:
    """The last two dims fill three quarters of their tiles at least, unless the size is "thin"."""
    while True:
        shares = rng.dirichlet(np.ones(rng.integers(3, 5))) * rng.uniform(*SIZES[size])
        shape = [round(2 ** (round(it) if rng.random() < 0.3 else it)) for it in shares]
        if size == "thin":
            shape[-2] = 1
        filled = math.prod(n / (n + -n % 32) for n in shape[-2:]) >= 0.75
        fits = shape[-1] >= 64 if size == "thin" else filled or layout == "ROW_MAJOR"
        if fits and SIZES[size][0] - 0.5 <= math.log2(math.prod(shape)) <= SIZES[size][1]:
            return tuple(shape)


def draw_trials(arguments: argparse.Namespace, rng: np.random.Generator) -> Iterator[Trial]:
    axes = arguments.ops, arguments.directions, arguments.sizes, range(arguments.draws)
    for op, direction, size, _ in itertools.product(*axes):
        dtype, layout, view = (str(rng.choice(getattr(arguments, name))) for name in CHOICES)
        layout = "TILE" if size == "thin" else layout
        shape = draw_shape(rng, size, layout)
        dim = int(rng.choice([i for i, n in enumerate(shape) if n > 1]))
        yield Trial(op, direction, size, dtype, layout, view, shape, dim)


def values_of(wanted: Input, shape: Shape, dtype: tw.DType) -> tw.Tensor:
    if isinstance(wanted.values, int):
        return (tw.rand(shape) * wanted.values).to(tw.int64)
    if wanted.values == "mask":
        return tw.rand(shape) < 0.5
    scale = 1 if dtype.is_floating_point else 4
    if wanted.values == "any":
        return (tw.randn(shape) * scale).to(dtype)
    return (
        tw.rand(shape) * 1.8 - 0.9 if wanted.values == "unit" else tw.rand(shape) * scale + 1
    ).to(dtype)


def make_input(wanted: Input, trial: Trial) -> tuple[tw.Tensor, torch.Tensor]:
    """The same view for both. Vectors, indices and masks are dense, and vectors row-major."""
    shape = wanted.shape
    is_plain = len(shape) < 2 or wanted.values not in ("any", "positive", "unit")
    view = "dense" if is_plain else trial.view
    if view == "permuted":
        shape = (*shape[:-2], shape[-1], shape[-2])
    elif view == "sliced":
        shape = (*shape[:-2], shape[-2] + 1, shape[-1] + 3)
    stored = values_of(wanted, shape, tw.DType[trial.dtype])
    layout = getattr(tw, trial.layout) if len(shape) > 1 else tw.ROW_MAJOR
    ours, theirs = stored.to(layout), torch.from_dlpack(stored.clone())
    if view == "dense":
        return ours, theirs
    return (ours.mT, theirs.mT) if view == "permuted" else (ours[..., 1:, 3:], theirs[..., 1:, 3:])


def make_inputs(call: Call, trial: Trial) -> tuple[list[tw.Tensor], list[torch.Tensor]]:
    ours, theirs = zip(*(make_input(it, trial) for it in call.inputs), strict=True)
    return list(ours), list(theirs)


def record(library: Any, call: Call, inputs: list[Any]) -> tuple[list[Any], Any, Any]:
    """What a backward pass starts from: the leaves, the output, and the output's gradient."""
    leaves = [x.requires_grad_() for x in inputs if x.dtype.is_floating_point]
    output = as_list(call.formula(library, *inputs))[0]
    seed = library.neg(output.detach())  # It lies as the output does.
    numbers = np.random.default_rng(0).random(tuple(output.shape), np.float32)
    seed.copy_(library.asarray(np.asarray(numbers)))
    return leaves, output, seed


def backward(library: Any, leaves: list[Any], output: Any, seed: Any) -> Callable[[], Any]:
    """As in training, the gradients end up in `grad`, as tensors of their own."""

    def run() -> list[Any]:
        for leaf in leaves:
            leaf.grad = None
        output.backward(seed, retain_graph=True)
        return [leaf.grad for leaf in leaves]

    # Through a view, PyTorch's gradient is the caller's own seed.
    if any(grad.data_ptr() == seed.data_ptr() for grad in run()):
        return lambda: [library.dense(grad) for grad in run()]
    return run
