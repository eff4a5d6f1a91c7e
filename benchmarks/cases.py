"""What to measure: the built-in cases, a file of cases, or random ones."""

import csv
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

BUILT_IN = Path(__file__).with_name("cases.tsv")


@dataclass(frozen=True)
class Case:
    op: str
    shapes: tuple[tuple[int, ...], ...]
    args: dict[str, Any]

    @property
    def elements(self) -> int:
        return sum(map(math.prod, self.shapes))

    def __str__(self) -> str:
        shapes = ";".join("x".join(map(str, shape)) for shape in self.shapes)
        args = " ".join(f"{key}={value}".replace(" ", "") for key, value in self.args.items())
        return f"{shapes} {args}"


def integers(text: str) -> tuple[int, ...]:
    return tuple(int(item) for item in text.split(",") if item.strip())


def read_cases(path: Path) -> Iterator[Case]:
    """Reads tab-separated columns `op`, `shape` and `args`, or `shape` and `dims` for permutes."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", restval="", skipinitialspace=True)
        columns = rows.fieldnames = [name.strip().lower() for name in rows.fieldnames or ()]
        if "shape" not in columns or not {"op", "dims"} & set(columns):
            raise SystemExit(
                f"{path}: the first line must name the tab-separated columns "
                f"op, shape and args, or shape and dims; it names {columns}"
            )
        for row in rows:
            if not any(str(cell).strip() for cell in row.values()):
                continue
            try:
                shapes = tuple(integers(shape) for shape in row["shape"].split(";"))
                if "op" in row:
                    yield Case(row["op"].strip(), shapes, json.loads(row.get("args") or "{}"))
                else:
                    yield Case("permute", shapes, {"dims": list(integers(row["dims"]))})
            except ValueError as error:
                raise SystemExit(f"{path}, line {rows.line_num}: {error}") from None


def random_cases(count: int, seed: int) -> Iterator[Case]:
    """Shapes that nothing was tuned to: ranks 1 to 8, odd sizes, powers of two, tiny last dims."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        rank = int(rng.integers(1, 9))
        exponents = rng.dirichlet(np.ones(rank)) * rng.uniform(17, 25)
        if rng.random() < 0.3:
            exponents = exponents.round()
        shape = tuple(max(2, round(2**exponent)) for exponent in exponents)
        dim = int(rng.integers(rank))
        yield Case("permute", (shape,), {"dims": rng.permutation(rank).tolist()})
        start, step = int(rng.integers(shape[dim] // 2)), int(rng.choice([1, 1, 2, 3]))
        yield Case("slice", (shape,), {"dim": dim, "start": start, "end": None, "step": step})
        other = (*shape[:dim], int(rng.integers(1, shape[dim])), *shape[dim + 1 :])
        yield Case("concat", (shape, other), {"dim": dim})
