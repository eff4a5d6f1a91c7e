"""What the torch backend adds to a call from Python, on tensors so small that the work is nothing.

python benchmarks/torch_backend.py
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import tilewise as tw
import torch
from timing import compare, sample

STATEMENTS = [
    "x.narrow(1, 3, 10)",
    "x.permute(2, 0, 1)",
    "x.chunk(2, -1)[0]",
    "lib.cat([x, x], 1)",
    "x + x",
    "x * x",
    "x * 2",
    "x.exp()",
    "x < x",
    "ids * ids",
    "x.sum(-1)",
    "x.max(-1)[1]",
    "x.softmax(-1)",
    "lib.layer_norm(x, [16])",
    "lib.group_norm(x, 2)",
    "x @ w",
]
BUDGET = 0.02
ROUNDS = 7


def time_on(backend: str, call: Callable[[], object]) -> float:
    with tw.backend(backend):
        return sample(call, BUDGET)


def main() -> None:
    # ATen wakes its threads even for these sizes, which would drown what is measured.
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    arrays = {
        "x": rng.standard_normal((2, 16, 16), "f4"),
        "w": rng.standard_normal((16, 16), "f4"),
        "ids": rng.integers(0, 100, 512),
    }
    scopes = [
        {name: lib.asarray(array) for name, array in arrays.items()} | {"lib": lib}
        for lib in (tw, torch)
    ]
    row = "{:26}" + "{:>14}" * 5
    print(row.format("microseconds a call", "torch", "PyTorch", "cpu", "over PyTorch", "over cpu"))
    for statement in STATEMENTS:
        ours, theirs = (eval(f"lambda: {statement}", scope) for scope in scopes)
        with tw.backend("torch"):
            np.testing.assert_allclose(ours().numpy(), theirs().numpy(), atol=1e-5)
        seconds = compare(
            {
                "torch": partial(time_on, "torch", ours),
                "PyTorch": partial(sample, theirs, BUDGET),
                "cpu": partial(time_on, "cpu", ours),
            },
            ROUNDS,
        )
        added = [seconds["torch"] - seconds[peer] for peer in ("PyTorch", "cpu")]
        print(row.format(statement, *(f"{t * 1e6:.2f}" for t in [*seconds.values(), *added])))


if __name__ == "__main__":
    main()
