"""Compares Tilewise with PyTorch, NumPy and the machine's limit, after checking each result."""

import argparse
import dataclasses
import functools
import itertools
import json
from collections.abc import Callable
from pathlib import Path

import tilewise as tw
import torch
from cases import BUILT_IN, Case, random_cases, read_cases
from compute import COMPUTE
from fused import FUSED
from jobs import fills_tiles, is_right
from moves import MOVES
from report import Result, print_header, print_row, print_summary
from small_calls import report_small_calls
from timing import compare, limit_sampler, sample

BUILDERS = MOVES | COMPUTE | FUSED
LAYOUTS = {"ROW_MAJOR": tw.ROW_MAJOR, "TILE": tw.TILE}
PEERS = ["pytorch", "numpy", "given"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="files of cases; see docs/performance.md")
    add("--random", type=int, default=0, metavar="N", help="draw N shapes instead")
    add("--seed", type=int, default=0, help="the seed of --random")
    add("--ops", nargs="+", choices=BUILDERS, default=list(BUILDERS))
    add(
        "--as",
        dest="as_ops",
        nargs="+",
        choices=COMPUTE | FUSED,
        help="run these ops on the shapes instead",
    )
    add("--args", type=json.loads, default={}, help="JSON to add to the arguments of each case")
    add("--dtypes", nargs="+", choices=tw.DType.__members__, default=["float32", "bfloat16"])
    add("--layouts", nargs="+", choices=LAYOUTS, default=list(LAYOUTS))
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="'given': Tilewise with out=")
    add("--min", type=int, default=2**16, help="the fewest elements of a case")
    add("--max", type=int, default=2**26, help="the most elements of a case")
    add("--every", type=int, default=1, metavar="N", help="take every Nth case")
    add("--thin-tiles", action="store_true", help="keep TILE cases with tiled dims under 32")
    add("--threads", type=int, default=tw.get_num_threads())
    add("--instruction-set", choices=tw.instruction_sets(), default=tw.instruction_sets()[0])
    add("--budget", type=float, default=0.005, help="seconds for each turn")
    add("--rounds", type=int, default=3, help="turns for each library")
    add("--json", type=Path, help="also write the times to this file")
    arguments = parser.parse_args()
    for file in arguments.files:
        if not file.is_file():
            parser.error(f"{file} is not a file")
    return arguments


def select_cases(arguments: argparse.Namespace) -> list[Case]:
    cases = list(random_cases(arguments.random, arguments.seed))
    for file in arguments.files or ([] if cases else [BUILT_IN]):
        cases += read_cases(file)
    if unknown := sorted({case.op for case in cases} - set(BUILDERS)):
        print(f"Leaving out ops that have no benchmark: {', '.join(unknown)}")
    chosen = [
        case
        for case in cases
        if case.op in arguments.ops and arguments.min <= case.elements <= arguments.max
    ]
    return [
        Case(op, case.shapes, (case.args if op.startswith(case.op) else {}) | arguments.args)
        for case in chosen[:: arguments.every]
        for op in arguments.as_ops or [case.op]
    ]


def measure(case: Case, dtype: str, layout: str, arguments: argparse.Namespace) -> Result | None:
    converts = case.op.endswith("tilize")
    if converts and layout != arguments.layouts[-1]:
        return None
    tiled = case.shapes[-1:] if case.op in ("linear", "embedding") else case.shapes
    if layout == "TILE" and not arguments.thin_tiles and not all(map(fills_tiles, tiled)):
        return None
    try:
        job = BUILDERS[case.op](case, tw.DType[dtype], LAYOUTS[layout])
    except (KeyError, ValueError, IndexError, TypeError) as error:
        raise SystemExit(f"{case.op} {case}: bad or missing argument: {error}") from None
    thin = case.op not in ("sum", "linear", "group_norm_backward") and not all(
        fills_tiles(out.shape) for out in job.expected
    )
    if job.work.traffic == 0 or (layout == "TILE" and thin and not arguments.thin_tiles):
        return None
    if not is_right(job):
        raise SystemExit(f"{case.op} {case} in {dtype} {layout}: the result is not PyTorch's")
    calls = {"ours": job.ours, "given": job.ours_into, "pytorch": job.pytorch, "numpy": job.numpy}
    samplers: dict[str, Callable[[], float]] = {
        name: functools.partial(sample, call, arguments.budget)
        for name, call in calls.items()
        if call is not None and name in ("ours", *arguments.peers)
    }
    samplers["limit"] = limit_sampler(job.work, arguments.budget)
    seconds = compare(samplers, arguments.rounds)
    return Result(
        case.op, str(case), dtype, "TILE" if converts else layout, job.work.traffic, seconds
    )


def main() -> None:
    arguments = parse_arguments()
    tw.set_num_threads(arguments.threads)
    tw.set_instruction_set(arguments.instruction_set)
    torch.set_num_threads(arguments.threads)
    print(f"{arguments.threads} threads, {arguments.instruction_set}, PyTorch {torch.__version__}")
    cases = select_cases(arguments)
    results = []
    print_header()
    for case, dtype, layout in itertools.product(cases, arguments.dtypes, arguments.layouts):
        if result := measure(case, dtype, layout, arguments):
            print_row(result)
            results.append(result)
    print_summary(results)
    if not arguments.files and not arguments.random:
        report_small_calls(arguments.budget)
    if arguments.json:
        arguments.json.write_text(json.dumps([dataclasses.asdict(result) for result in results]))


if __name__ == "__main__":
    main()
