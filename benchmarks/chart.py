"""Draws the speed-ups over PyTorch in files written by `bench.py --json`."""

import argparse
import json
import statistics
from collections import defaultdict
from pathlib import Path

from matplotlib import pyplot, rc_context
from report import Result


def read_speedups(files: list[Path]) -> dict[str, dict[str, float]]:
    """The geometric mean for each op, by dtype and layout."""
    ratios: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        for result in (Result(**fields) for fields in json.loads(file.read_text())):
            if ratio := result.ratio("pytorch"):
                ratios[f"{result.dtype} {result.layout}"][result.op].append(ratio)
    return {
        series: {op: statistics.geometric_mean(values) for op, values in ops.items()}
        for series, ops in sorted(ratios.items(), reverse=True)
    }


def draw(speedups: dict[str, dict[str, float]], path: Path) -> None:
    ops = list(dict.fromkeys(op for means in speedups.values() for op in means))
    figure, axes = pyplot.subplots(figsize=(12, 4), layout="constrained")
    width = 0.8 / len(speedups)
    for place, (series, means) in enumerate(speedups.items()):
        positions = [ops.index(op) - 0.4 + (place + 0.5) * width for op in means]
        axes.bar(positions, list(means.values()), width, label=series)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(range(len(ops)), ops)
    axes.set_ylabel("times PyTorch's speed")
    axes.legend(frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chart", type=Path, help="the image to write")
    parser.add_argument("files", nargs="+", type=Path)
    arguments = parser.parse_args()
    draw(read_speedups(arguments.files), arguments.chart)
