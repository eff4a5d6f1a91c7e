"""Times every op beside PyTorch, forwards and backwards, on shapes, dtypes and views drawn anew."""

import argparse
import functools
import itertools
import json
import math
import statistics
import types
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tilewise as tw
import tilewise.ttnn as ttnn
import torch
from sweep_ops import Call, Input, Shape, recipes
from timing import compare, sample

# The powers of two that the elements are drawn between. "thin" tiles are mostly padding.
SIZES = {"tiny": (10, 11), "small": (14, 17), "large": (20, 22), "huge": (24, 25), "thin": (18, 20)}
CHOICES = {
    "dtypes": ["float32", "bfloat16", "int32"],
    "layouts": ["ROW_MAJOR", "TILE"],
    "views": ["dense", "permuted", "sliced"],
}
RANDOM = {"empty_like", "dropout", "rand_like", "randn_like"}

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


def as_list(result: Any) -> list[Any]:
    return list(result) if isinstance(result, list | tuple) else [result]


def backward(library: Any, call: Call, inputs: list[Any]) -> Callable[[], Any]:
    """As in training, the gradients end up in `grad`, as tensors of their own."""
    leaves = [x.requires_grad_() for x in inputs if x.dtype.is_floating_point]
    output = as_list(call.formula(library, *inputs))[0]
    seed = library.neg(output.detach())  # It lies as the output does.
    numbers = np.random.default_rng(0).random(tuple(output.shape), np.float32)
    seed.copy_(library.asarray(np.asarray(numbers)))

    def run() -> list[Any]:
        for leaf in leaves:
            leaf.grad = None
        output.backward(seed, retain_graph=True)
        return [leaf.grad for leaf in leaves]

    # Through a view, PyTorch's gradient is the caller's own seed.
    if any(grad.data_ptr() == seed.data_ptr() for grad in run()):
        return lambda: [library.dense(grad) for grad in run()]
    return run


def agree(ours: Any, theirs: Any) -> bool:
    """Only a check that both do the same job. PyTorch itself rounds bfloat16 at each step."""
    for found, expected in zip(as_list(ours), as_list(theirs), strict=True):
        a, b = torch.from_dlpack(found.detach()).double(), expected.detach().double()
        scale = b[b.isfinite()].abs().max() if b.isfinite().any() else 0
        near = torch.isclose(a, b, 0, 0.05 * float(scale) + 1e-3, equal_nan=True)
        if a.shape != b.shape or near.double().mean() < 0.9:
            return False
    return True


def in_ttnn(call: Call, inputs: list[tw.Tensor], expected: Any) -> Callable[[], Any] | None:
    """The same call through the TT-NN layer, if that has it with the same arguments and result."""
    try:
        tensors = [ttnn.Tensor(x) for x in inputs]
        job = functools.partial(call.formula, ttnn, *tensors)
        return job if agree(tw.asarray(ttnn.to_torch(job())), expected) else None
    except (AttributeError, TypeError, ValueError, RuntimeError):
        return None


def jobs_of(trial: Trial, call: Call) -> dict[str, Callable[[], Any]]:
    """None of them if PyTorch has no such call, as for the gradient of a comparison."""
    ours, theirs = map(list, zip(*(make_input(it, trial) for it in call.inputs), strict=True))
    try:
        if trial.direction == "forward":
            peer: Callable[[], Any] = functools.partial(call.formula, PYTORCH, *theirs)
        else:
            peer = backward(PYTORCH, call, theirs)
        expected = peer()
    except (RuntimeError, NotImplementedError):
        return {}
    try:
        if trial.direction == "forward":
            job: Callable[[], Any] = functools.partial(call.formula, OURS, *ours)
        else:
            job = backward(OURS, call, ours)
        found = job()
    except (TypeError, RuntimeError) as error:
        print(f"{trial}: refused: {error}")
        return {}
    if trial.op not in RANDOM and not agree(found, expected):
        print(f"{trial}: the result is not PyTorch's")
        return {}
    layer = in_ttnn(call, ours, expected) if trial.direction == "forward" else None
    return {"pytorch": peer, "ours": job} | ({"ttnn": layer} if layer else {})


def summarise(rows: list[dict[str, Any]]) -> None:
    print("\nThe worst cases, but for thin tiles")
    filled = [row for row in rows if row["size"] != "thin"]
    for row in sorted(filled, key=lambda row: row["ratio"])[:20]:
        print(row["line"])
    print(f"\n{'':12}{'cases':>6}{'mean':>7}{'worst':>7}{'under 0.9':>11}")
    groups = defaultdict(list)
    for row in rows:
        names = ["all", *(row[key] for key in ("direction", "size", "dtype", "layout", "view"))]
        for place, name in enumerate(names) if row["size"] != "thin" else [(2, "thin")]:
            groups[place, name].append(row["ratio"])
        if "ttnn" in row and row["size"] != "thin":
            groups[6, "in TT-NN"].append(row["pytorch"] / row["ttnn"])
    for (_, name), ratios in sorted(groups.items()):
        mean, slow = statistics.geometric_mean(ratios), sum(it < 0.9 for it in ratios) / len(ratios)
        print(f"{name:12}{len(ratios):6}{mean:7.2f}{min(ratios):7.2f}{slow:11.0%}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    for name, choices in {
        **CHOICES,
        "ops": list(recipes()),
        "directions": ["forward", "backward"],
    }.items():
        add(f"--{name}", nargs="+", choices=choices, default=choices, metavar="NAME")
    add("--sizes", nargs="+", choices=SIZES, default=["tiny", "small", "large", "thin"])
    add("--draws", type=int, default=3, help="cases for each op, direction and size")
    add("--seed", type=int, default=int(np.random.default_rng().integers(10**6)))
    add("--threads", type=int, default=tw.get_num_threads())
    add("--budget", type=float, default=0.002, help="seconds for each turn")
    add("--rounds", type=int, default=1, help="turns for each library")
    add("--json", type=Path, help="also write the times to this file")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    warnings.simplefilter("ignore")
    tw.set_num_threads(arguments.threads)
    torch.set_num_threads(arguments.threads)
    print(f"Seed {arguments.seed}, {arguments.threads} threads, PyTorch {torch.__version__}")
    table, rows = recipes(), []
    for trial in draw_trials(arguments, np.random.default_rng(arguments.seed)):
        jobs = jobs_of(trial, table[trial.op](trial.shape, trial.dim))
        if not jobs:
            continue
        samplers = {
            name: functools.partial(sample, job, arguments.budget) for name, job in jobs.items()
        }
        seconds = compare({**samplers}, arguments.rounds)
        ratio = seconds["pytorch"] / seconds["ours"]
        line = f"{trial}{seconds['ours'] * 1e6:11.1f} us{ratio:7.2f}x"
        print(line, flush=True)
        rows.append(asdict(trial) | seconds | {"ratio": ratio, "line": line})
    summarise(rows)
    if arguments.json:
        arguments.json.write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
