"""The cost of a call from Python on a tensor so small that the work is nothing."""

import numpy as np
import tilewise as tw
import torch
from timing import sample

# The statement for Tilewise and PyTorch, then for NumPy.
CALLS = {
    "split of [1,256,2]": ("logits.split(1, -1)", "np.split(logits, 2, -1)"),
    "narrow": ("logits.narrow(1, 3, 100)", "logits[:, 3:103]"),
    "index": ("cube[1, :, 1:3]", "cube[1, :, 1:3]"),
    "add of 720": ("cube + cube", "cube + cube"),
    "dense permute of 720": (
        "cube.permute(4, 2, 0, 1, 3).contiguous()",
        "cube.transpose(4, 2, 0, 1, 3).copy()",
    ),
}


def report_small_calls(budget: float) -> None:
    rng = np.random.default_rng(0)
    arrays = {"logits": rng.random((1, 256, 2), "f4"), "cube": rng.random((2, 3, 4, 5, 6), "f4")}
    scopes = [
        {name: convert(array) for name, array in arrays.items()} | {"np": np}
        for convert in (
            tw.asarray,
            lambda a: tw.asarray(a, layout=tw.TILE),
            torch.asarray,
            np.asarray,
        )
    ]
    print(f"\n{'microseconds a call':24}{'ROW_MAJOR':>10}{'TILE':>10}{'PyTorch':>10}{'NumPy':>10}")
    for name, (statement, numpy_statement) in CALLS.items():
        statements = [statement] * 3 + [numpy_statement]
        calls = [
            eval(f"lambda: {text}", scope) for text, scope in zip(statements, scopes, strict=True)
        ]
        for call in calls[:-1]:
            np.testing.assert_array_equal(np.asarray(call()), np.asarray(calls[-1]()))
        print(f"{name:24}" + "".join(f"{sample(call, 10 * budget) * 1e6:10.2f}" for call in calls))
