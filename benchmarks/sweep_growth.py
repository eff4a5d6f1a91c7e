"""How the time and the memory of each trial grow when its leading dim is ten times as long."""

import ctypes
import functools
import re
import timeit
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import tilewise as tw
from sweep_ops import Recipe
from sweep_trials import OURS, PYTORCH, Trial, backward, make_inputs, record
from timing import compare

FACTOR = 10
# The kernel counts pages in batches, so smaller peaks say nothing.
LEAST_BYTES = 2**20


def peak_bytes(job: Callable[[], Any]) -> int:
    """The most memory that is resident during `job`, above that before it. It needs Linux."""

    def high_water() -> int:
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    tw.empty_cache()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = high_water()
    result = job()
    peak = high_water() - before
    del result
    return max(peak, LEAST_BYTES)


@functools.cache
def larger_than_caches() -> Any:
    return np.ones(2**25, np.int64)


def cold_seconds(job: Callable[[], Any]) -> float:
    """From memory. Warm calls would measure that only the shorter case fits in the caches."""
    return min(timeit.Timer(job, setup=larger_than_caches().max).repeat(3, 1))


def measure(trial: Trial, recipe: Recipe, rounds: int) -> dict[str, float]:
    """Nothing if either library has no such call."""
    call = recipe(trial.shape, trial.dim)
    ours, theirs = make_inputs(call, trial)
    samplers: dict[str, Callable[[], float]] = {}
    peaks = {}
    for name, library, inputs in ("pytorch", PYTORCH, theirs), ("ours", OURS, ours):
        try:
            if trial.direction == "forward":
                job: Callable[[], Any] = functools.partial(call.formula, library, *inputs)
                peaks[f"{name} memory"] = peak_bytes(job)
            else:
                first_pass = functools.partial(backward, library, *record(library, call, inputs))
                peaks[f"{name} memory"] = peak_bytes(first_pass)
                job = first_pass()
        except (TypeError, RuntimeError) as error:
            if library is OURS:
                print(f"{trial}: refused: {error}")
            return {}
        samplers[f"{name} time"] = functools.partial(cold_seconds, job)
    return compare(samplers, rounds) | peaks


def is_too_fast(ours: float, pytorch: float) -> bool:
    """Twice as fast as the job, or half as fast again as both the job and PyTorch."""
    return ours > min(2 * FACTOR, 1.5 * max(FACTOR, pytorch))


def check_growth(
    trials: Iterable[Trial], table: dict[str, Recipe], rounds: int
) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    for trial in trials:
        longer = replace(trial, shape=(FACTOR * trial.shape[0], *trial.shape[1:]))
        before = measure(trial, table[trial.op], rounds)
        after = before and measure(longer, table[trial.op], rounds)
        if not after:
            continue
        growth = {key: after[key] / before[key] for key in before}
        line = f"{trial}" + "".join(
            f"  {it}{growth[f'ours {it}']:5.1f}x (PyTorch{growth[f'pytorch {it}']:5.1f}x)"
            for it in ("time", "memory")
        )
        line += f"  then{after['pytorch time'] / after['ours time']:6.2f}x its speed"
        print(line, flush=True)
        rows.append(asdict(trial) | growth | {"before": before, "after": after, "line": line})
    for it in ("time", "memory"):
        fast = [row for row in rows if is_too_fast(row[f"ours {it}"], row[f"pytorch {it}"])]
        print(f"\nThe {it} grows too fast in {len(fast)} of {len(rows)} cases")
        for row in sorted(fast, key=lambda row: -row[f"ours {it}"]):
            print(row["line"])
    return rows
