"""Times every op beside PyTorch, forwards and backwards, on shapes, dtypes and views drawn anew."""

import argparse
import functools
import json
import statistics
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import sweep_cpp
import tilewise as tw
import tilewise.ttnn as ttnn
import torch
from sweep_growth import check_growth
from sweep_ops import RANDOM, Call, as_list, recipes
from sweep_trials import (
    CHOICES,
    OURS,
    PYTORCH,
    SIZES,
    Trial,
    backward,
    draw_trials,
    make_inputs,
    record,
)
from timing import compare, sample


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


def forms_of(result: Any) -> list[tuple[Any, ...]]:
    return [(it.shape, it.dtype, it.layout) for it in as_list(result)]


def jobs_of(
    trial: Trial, call: Call, cpp: sweep_cpp.Compiled | None = None
) -> dict[str, Callable[[], Any]]:
    """None of them if PyTorch has no such call, as for the gradient of a comparison."""
    ours, theirs = make_inputs(call, trial)
    try:
        if trial.direction == "forward":
            peer: Callable[[], Any] = functools.partial(call.formula, PYTORCH, *theirs)
        else:
            peer = backward(PYTORCH, *record(PYTORCH, call, theirs))
        expected = peer()
    except (RuntimeError, NotImplementedError):
        return {}
    try:
        if trial.direction == "forward":
            job: Callable[[], Any] = functools.partial(call.formula, OURS, *ours)
            compiled = cpp.forward(call, ours) if cpp else None
        else:
            graph = record(OURS, call, ours)
            job = backward(OURS, *graph)
            compiled = cpp.backward(*graph) if cpp else None
        found = job()
    except (TypeError, RuntimeError) as error:
        print(f"{trial}: refused: {error}")
        return {}
    if trial.op not in RANDOM and not agree(found, expected):
        print(f"{trial}: the result is not PyTorch's")
        return {}
    if compiled:
        again = compiled()
        if forms_of(again) != forms_of(found) or not (trial.op in RANDOM or agree(again, expected)):
            raise SystemExit(f"{trial}: the result in C++ is not that in Python")
    layer = in_ttnn(call, ours, expected) if trial.direction == "forward" else None
    jobs = {"pytorch": peer, "ours": job, "ttnn": layer, "cpp": compiled}
    return {name: it for name, it in jobs.items() if it}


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
        for key, name in {"cpp": "in C++", "ttnn": "in TT-NN"}.items():
            if key in row and row["size"] != "thin":
                groups[6, name].append(row["pytorch"] / row[key])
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
    add("--no-cpp", action="store_true", help="do not compile and time the calls in C++")
    add("--growth", action="store_true", help="compare large cases with ten times their size")
    add("--seed", type=int, default=int(np.random.default_rng().integers(10**6)))
    add("--threads", type=int, default=tw.get_num_threads())
    add("--budget", type=float, default=0.002, help="seconds for each turn")
    add("--rounds", type=int, default=1, help="turns for each library")
    add("--json", type=Path, help="also write the times to this file")
    if parser.parse_args().growth:
        parser.set_defaults(sizes=["large"], draws=1)
    return parser.parse_args()


def time_trials(trials: list[Trial], arguments: argparse.Namespace) -> list[dict[str, Any]]:
    table, rows = recipes(), []
    calls = [table[trial.op](trial.shape, trial.dim) for trial in trials]
    cpp = None if arguments.no_cpp else sweep_cpp.Compiled(calls)
    for trial, call in zip(trials, calls, strict=True):
        jobs = jobs_of(trial, call, cpp)
        if not jobs:
            continue
        samplers = {
            name: functools.partial(
                sweep_cpp.sample if name == "cpp" else sample, job, arguments.budget
            )
            for name, job in jobs.items()
        }
        seconds = compare({**samplers}, arguments.rounds)
        ratio = seconds["pytorch"] / seconds["ours"]
        line = f"{trial}{seconds['ours'] * 1e6:11.1f} us{ratio:7.2f}x"
        line += f"{seconds['pytorch'] / seconds['cpp']:7.2f}x in C++" if cpp else ""
        print(line, flush=True)
        rows.append(asdict(trial) | seconds | {"ratio": ratio, "line": line})
    summarise(rows)
    return rows


def main() -> None:
    arguments = parse_arguments()
    warnings.simplefilter("ignore")
    tw.set_num_threads(arguments.threads)
    torch.set_num_threads(arguments.threads)
    print(f"Seed {arguments.seed}, {arguments.threads} threads, PyTorch {torch.__version__}")
    trials = list(draw_trials(arguments, np.random.default_rng(arguments.seed)))
    if arguments.growth:
        rows = check_growth(trials, recipes(), arguments.rounds)
    else:
        rows = time_trials(trials, arguments)
    if arguments.json:
        arguments.json.write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
