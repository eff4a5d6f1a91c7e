"""Timing of calls, and the machine's limit for the same bytes."""

import ctypes
import functools
import statistics
import time
import timeit
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import tilewise as tw

LIMITS = Path(__file__).parents[1] / "build/dev/benchmarks/cpp/libmachine_limits.so"


def sample(call: Callable[[], object], budget: float) -> float:
    """The median time of a warm call."""
    timer = timeit.Timer(call)
    timer.timeit(1)
    once = timer.timeit(1)
    if once > budget:
        return once
    calls = max(1, int(1e-4 / once))
    return statistics.median(timer.repeat(max(3, int(budget / (once * calls))), calls)) / calls


def compare(samplers: dict[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """The median of each sampler. They take turns, because a shared machine's speed drifts."""
    seconds = defaultdict(list)
    for _ in range(rounds):
        for name, sampler in samplers.items():
            # The last library's idle workers are still spinning.
            time.sleep(0.008)
            seconds[name].append(sampler())
    return {name: statistics.median(times) for name, times in seconds.items()}


@functools.cache
def limits() -> ctypes.CDLL:
    library = ctypes.CDLL(str(LIMITS))
    library.copy_seconds.restype = ctypes.c_double
    library.copy_seconds.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_size_t] + [ctypes.c_int] * 2
    return library


def copy_sampler(traffic: int, budget: float) -> Callable[[], float]:
    """Times the fastest plain copy that reads plus writes `traffic` bytes."""
    size = max(traffic // 2, 128)
    dst, src = tw.zeros(size, dtype=tw.uint8), tw.ones(size, dtype=tw.uint8)
    repeats = min(200, max(1, int(budget * 3e10 / traffic)))
    counts = {tw.get_num_threads(), 1 if size < 2**18 else tw.get_num_threads()}
    copy = limits().copy_seconds
    return lambda: min(copy(dst.data_ptr(), src.data_ptr(), size, n, repeats) for n in counts)
