"""Times TT-NN's host calls, block floats and `tilewise convert`."""

import argparse
import functools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import tilewise as tw
import torch
from timing import Work, compare, limit_sampler, sample

SHAPES = [[256, 768], [12, 197, 197], [768, 3072], [4096, 4096]]
TILEWISE = [sys.executable, "-m", "tilewise"]
PEAK = """import os, sys
print(os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)[2].ru_maxrss)"""


def report_host_calls(real_python: str, rounds: int) -> None:
    script = [str(Path(__file__).with_name("ttnn_calls.py")), json.dumps(SHAPES)]
    ratios, kinds = defaultdict(list), defaultdict(list)
    for _ in range(rounds):
        ours, theirs = (
            json.loads(subprocess.check_output(it, text=True).split("times: ")[1].splitlines()[0])
            for it in ([*TILEWISE, "run", *script], [real_python, *script])
        )
        for case in ours:
            ratios[case].append(theirs[case] / ours[case])
    for case, found in ratios.items():
        kinds[case.split(",")[0]].append(statistics.median(found))
    for kind, found in kinds.items():
        print(f"{kind:42}{statistics.geometric_mean(found):6.1f}x ({min(found):.1f}) TT-NN")


def report_block_floats(rounds: int) -> None:
    for shape in [(768, 3072), (8192, 8192)]:
        for plain in [tw.float32, tw.bfloat16]:
            values = tw.randn(shape, dtype=plain)
            for dtype in [tw.bfloat8_b, tw.bfloat4_b]:
                packed = values.to(tw.TILE, dtype)
                calls = {
                    "pack": functools.partial(values.to, tw.TILE, dtype),
                    "unpack": functools.partial(packed.to, tw.ROW_MAJOR, plain),
                }
                samplers = {k: functools.partial(sample, it, 0.02) for k, it in calls.items()}
                limit = limit_sampler(Work(values.nbytes + packed.nbytes), 0.02)
                times = compare({**samplers, "limit": limit}, rounds)
                shares = (f"{name} {times['limit'] / times[name]:.2f}" for name in calls)
                print(f"{shape} {plain.name} and {dtype.name}: {', '.join(shares)} of copy speed")


def report_one_row(rounds: int) -> None:
    for shape in [(4096, 4096), (4096, 14336), (768, 50257)]:
        row, weight = tw.randn(1, shape[0]), tw.randn(shape)
        tensors = [torch.from_dlpack(it) for it in (row, weight, weight.T.contiguous())]
        calls = {
            "(in, out)": functools.partial(tw.matmul, row, weight.to(tw.TILE, tw.bfloat8_b)),
            "(out, in)": functools.partial(tw.linear, row, weight.T.to(tw.TILE, tw.bfloat8_b)),
            "mm": functools.partial(torch.matmul, tensors[0], tensors[1]),
            "linear": functools.partial(torch.nn.functional.linear, tensors[0], tensors[2]),
        }
        times = compare({k: functools.partial(sample, it, 0.03) for k, it in calls.items()}, rounds)
        best = min(times.pop("mm"), times.pop("linear"))
        ratios = ", ".join(f"{name} {best / it:.1f}x" for name, it in times.items())
        print(f"One row times {shape} in bfloat8_b: {ratios} PyTorch's float32")


def timed(command: list[str | Path], target: Path) -> tuple[float, int]:
    """Seconds, and peak memory in MB."""
    target.mkdir()
    os.sync()
    start = time.perf_counter()
    # A child's peak starts at its parent's, so a small one stands between.
    report = subprocess.check_output([sys.executable, "-Sc", PEAK, *command, target])
    seconds = time.perf_counter() - start
    shutil.rmtree(target)
    return seconds, int(report.split()[-1]) * 1024 // 10**6


def report_convert(copies: int, rounds: int) -> None:
    """A checkpoint with the shapes of GPT-2, `copies` times."""
    layer = [(768, 2304), (768, 768), (768, 3072), (3072, 768), (2304,), (3072,), *[(768,)] * 6]
    tensors = [tw.randn(shape) for shape in [(50257, 768), (1024, 768), *layer * 12]] * copies
    with tempfile.TemporaryDirectory() as scratch:
        source, target = Path(scratch, "model.safetensors"), Path(scratch, "out")
        tw.save(source, {str(i): it for i, it in enumerate(tensors)})
        # Like convert, the copy waits for the disk.
        copy = 'cp --reflink=never "$0" "$1" && sync "$1"/*'
        commands: dict[str, list[str | Path]] = {"cp": ["sh", "-c", copy, source]}
        for dtype in ["bfloat16", "bfloat8_b", "float32"]:
            commands[dtype] = [*TILEWISE, "convert", "--dtype", dtype, source]
        turns = [[timed(it, target) for it in commands.values()] for _ in range(rounds)]
        print(f"convert of {source.stat().st_size // 10**6} MB, whose largest tensor has 154 MB:")
    for name, results in zip(commands, zip(*turns, strict=True), strict=True):
        seconds = statistics.median(it for it, _ in results)
        print(f"  {name:10}{seconds:6.2f} s {max(mb for _, mb in results):5} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["blocks", "row", "convert"]
    parser.add_argument("--only", nargs="*", choices=parts, default=parts)
    parser.add_argument("--ttnn-python", help="a Python with the real ttnn, to compare with")
    parser.add_argument("--copies", type=int, default=1, help="of GPT-2, to convert")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    if given.ttnn_python:
        report_host_calls(given.ttnn_python, given.rounds)
    if "blocks" in given.only:
        report_block_floats(given.rounds)
    if "row" in given.only:
        report_one_row(given.rounds)
    if "convert" in given.only:
        report_convert(given.copies, given.rounds)


if __name__ == "__main__":
    main()
