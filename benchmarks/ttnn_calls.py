"""Times host calls of whichever `ttnn` it is run with. Prints their seconds as JSON."""

import functools
import json
import statistics
import sys
import timeit
from collections.abc import Callable

import torch
import ttnn


def seconds(call: Callable[[], object]) -> float:
    once = timeit.timeit(call, number=2) / 2
    return statistics.median(timeit.repeat(call, number=1, repeat=max(3, int(0.05 / once))))


times = {}
for shape in json.loads(sys.argv[1]):
    values = torch.randn(shape)
    for source, name in [
        (torch.float32, "bfloat16"),
        (torch.bfloat16, "bfloat16"),
        (torch.float32, "bfloat8_b"),
        (torch.float32, "bfloat4_b"),
    ]:
        there = functools.partial(
            ttnn.from_torch, values.to(source), getattr(ttnn, name), layout=ttnn.TILE_LAYOUT
        )
        times[f"from_torch {source} to {name}, {shape}"] = seconds(there)
        if source is torch.float32:
            times[f"to_torch of {name}, {shape}"] = seconds(
                functools.partial(ttnn.to_torch, there())
            )
print(f"\ntimes: {json.dumps(times)}")
