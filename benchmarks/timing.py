"""Timing of calls, and the machine's limit for the same bytes."""

import ctypes
import functools
import statistics
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import tilewise as tw

LIMITS = Path(__file__).parents[1] / "build/dev/benchmarks/cpp/libmachine_limits.so"


def median_seconds(call: Callable[[], object], budget: float) -> float:
    """The median time of a warm call, from at least five samples."""
    # The last library's idle workers are still spinning.
    time.sleep(0.01)
    timer = timeit.Timer(call)
    timer.timeit(1)
    once = timer.timeit(1)
    calls = max(1, int(2e-4 / once))
    samples = max(5, int(budget / (once * calls)))
    return statistics.median(timer.repeat(samples, calls)) / calls


@functools.cache
def limits() -> ctypes.CDLL:
    library = ctypes.CDLL(str(LIMITS))
    library.copy_seconds.restype = ctypes.c_double
    library.copy_seconds.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_size_t] + [ctypes.c_int] * 2
    return library


def copy_seconds(traffic: int, budget: float) -> float:
    """The time of the fastest plain copy that reads plus writes `traffic` bytes."""
    size = max(traffic // 2, 128)
    dst, src = tw.zeros(size, dtype=tw.uint8), tw.ones(size, dtype=tw.uint8)
    repeats = min(200, max(5, int(budget * 1e10 / traffic)))
    time.sleep(0.01)
    counts = {tw.get_num_threads(), 1 if size < 2**18 else tw.get_num_threads()}
    copy = limits().copy_seconds
    return float(min(copy(dst.data_ptr(), src.data_ptr(), size, n, repeats) for n in counts))
