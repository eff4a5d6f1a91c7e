"""Compares the CUDA backend with PyTorch and a plain copy, after checking each result."""

import argparse
import functools
import itertools
import math
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import tilewise as tw
import torch
from cases import BUILT_IN, Case, read_cases
from compute import COMPUTE
from fused import FUSED
from jobs import fills_tiles, is_right
from moves import MOVES
from report import Result, print_header, print_row, print_summary
from timing import compare

BUILDERS = MOVES | COMPUTE | FUSED
OPS = ["permute", "tilize", "group_norm", "group_norm_backward", "matmul", "layer_norm", "softmax"]


def device_seconds(call: Callable[[], object], repeats: int = 10) -> float:
    """The median time on the GPU. Both libraries use the stream that the events are recorded on."""
    call()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(repeats + 1)]
    # The calls queue up behind this, so that the time of launching them does not count.
    torch.cuda._sleep(10**7)
    events[0].record()
    for event in events[1:]:
        call()
        event.record()
    torch.cuda.synchronize()
    return float(statistics.median(a.elapsed_time(b) for a, b in itertools.pairwise(events))) / 1e3


def measure(case: Case, dtype: tw.DType, layout: tw.Layout) -> Result:
    job = BUILDERS[case.op](case, dtype, layout)
    if not is_right(job):
        raise SystemExit(f"{case.op} {case} in {dtype.name} gives a wrong result")
    calls = {"ours": job.ours, "pytorch": job.pytorch}
    if not job.work.flops:
        dst, src = (
            torch.empty(math.ceil(job.work.traffic / 2), dtype=torch.uint8, device="cuda")
            for _ in "ab"
        )
        calls["limit"] = lambda: dst.copy_(src)
    seconds = compare(
        {name: functools.partial(device_seconds, it) for name, it in calls.items()}, 3
    )
    name = "TILE" if layout.is_tiled else "ROW_MAJOR"
    return Result(case.op, str(case), dtype.name, name, job.work.traffic, seconds)


def results(arguments: argparse.Namespace) -> Iterator[Result]:
    for case in itertools.chain.from_iterable(map(read_cases, arguments.files or [BUILT_IN])):
        if case.op not in arguments.ops or not arguments.min <= case.elements <= arguments.max:
            continue
        for dtype in (tw.float32, tw.bfloat16):
            if case.op != "tilize":
                yield measure(case, dtype, tw.ROW_MAJOR)
            if all(map(fills_tiles, case.shapes)):
                yield measure(case, dtype, tw.TILE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="files of cases, as for bench.py")
    parser.add_argument("--ops", nargs="+", choices=BUILDERS, default=OPS)
    parser.add_argument("--min", type=int, default=2**22, help="the fewest elements of a case")
    parser.add_argument("--max", type=int, default=2**28, help="the most elements of a case")
    arguments = parser.parse_args()
    if reason := tw.backends(reasons=True)["cuda"]:
        raise SystemExit(f"The CUDA backend is not usable: {reason}")
    print(torch.cuda.get_device_name())
    print_header()
    found = []
    with tw.backend("cuda"):
        for result in results(arguments):
            print_row(result)
            found.append(result)
    print_summary(found)


if __name__ == "__main__":
    main()
