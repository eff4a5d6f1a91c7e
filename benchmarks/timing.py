"""Timing of calls, and the machine's limit for the same bytes."""

import ctypes
import functools
import statistics
import time
import timeit
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import tilewise as tw

LIMITS = Path(__file__).parents[1] / "build/dev/benchmarks/cpp/libmachine_limits.so"


@dataclass
class Work:
    """The bytes read plus written, as so many equal streams, and the floating-point operations."""

    traffic: int
    reads: int = 1
    writes: int = 1
    flops: int = 0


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
    library.memory_seconds.restype = library.peak_flops.restype = ctypes.c_double
    library.memory_seconds.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_size_t] + [ctypes.c_int] * 4
    return library


def limit_sampler(work: Work, budget: float) -> Callable[[], float]:
    """Times the same reads and writes with nothing else to do, and the same arithmetic at the
    machine's peak. The limit is the longer."""
    size = max(work.traffic // (work.reads + work.writes) // 64 * 64, 128)
    dst, src = tw.zeros(size, dtype=tw.uint8), tw.ones(work.reads * size, dtype=tw.uint8)
    repeats = min(200, max(1, int(budget * 3e10 / work.traffic)))
    threads = tw.get_num_threads()

    def seconds() -> float:
        arguments = dst.data_ptr(), src.data_ptr(), size, work.reads, work.writes
        counts = {threads, 1 if size < 2**18 else threads}
        memory = min(limits().memory_seconds(*arguments, count, repeats) for count in counts)
        return float(max(memory, work.flops and work.flops / limits().peak_flops(threads)))

    return seconds
