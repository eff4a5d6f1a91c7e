"""Tables of results. Every figure is a ratio of times taken one after the other."""

import statistics
from collections import defaultdict
from dataclasses import dataclass


@dataclass
class Result:
    op: str
    case: str
    dtype: str
    layout: str
    traffic: int
    # Seconds for "ours", "limit", and whichever of "pytorch", "numpy" and "given" were timed.
    seconds: dict[str, float]

    def ratio(self, other: str) -> float | None:
        return self.seconds[other] / self.seconds["ours"] if other in self.seconds else None


COLUMNS = {"limit": "of limit", "pytorch": "x PyTorch", "numpy": "x NumPy", "given": "of out="}
ROW = "{:20}{:46}{:9}{:10}{:>10}{:>7}" + "{:>10}" * len(COLUMNS)
SUMMARY = "{:20}{:9}{:10}{:>6}" + "{:>17}" * len(COLUMNS)


def print_header() -> None:
    print(ROW.format("op", "case", "dtype", "layout", "micros", "GB/s", *COLUMNS.values()))


def print_row(result: Result) -> None:
    ours = result.seconds["ours"]
    case = result.case if len(result.case) <= 45 else f"{result.case[:24]}...{result.case[-18:]}"
    ratios = [f"{ratio:.2f}" if (ratio := result.ratio(other)) else "-" for other in COLUMNS]
    speed = f"{ours * 1e6:.1f}", f"{result.traffic / ours / 1e9:.0f}"
    print(ROW.format(result.op, case, result.dtype, result.layout, *speed, *ratios), flush=True)


def mean_and_worst(results: list[Result], other: str) -> str:
    ratios = [ratio for result in results if (ratio := result.ratio(other))]
    return f"{statistics.geometric_mean(ratios):.2f} ({min(ratios):.2f})" if ratios else "-"


def print_summary(results: list[Result]) -> None:
    groups = defaultdict(list)
    for result in results:
        groups[result.op, result.dtype, result.layout].append(result)
    print("\nGeometric mean (worst case)")
    print(SUMMARY.format("op", "dtype", "layout", "cases", *COLUMNS.values()))
    for key, group in groups.items():
        print(
            SUMMARY.format(*key, len(group), *(mean_and_worst(group, other) for other in COLUMNS))
        )
