"""Results have the same bits whatever the padding holds, and on any number of threads."""

import numpy as np
import pytest
import tilewise as tw
from oracle import cpu_only, make, normal

SHAPE = (3, 12, 145, 170)


def scatter_add(x):
    return x.scatter_add(2, (x.abs() * 20).long().clamp(max=99), x)


OPS = {
    "elementwise": lambda x: tw.gelu(x * x[0, 0] + x.sin()),
    "sum of all": lambda x: x.sum(),
    "sum of columns": lambda x: x.sum((0, 1, 2)),
    "var": lambda x: x.var((0, 2, 3)),
    "logsumexp": lambda x: x.logsumexp((1, 2)),
    "argmax": lambda x: x.round().argmax(),
    "cumsum": lambda x: x.cumsum(-1).cumsum(-2),
    "softmax": lambda x: x.softmax(-1) + x.log_softmax(2),
    "layer_norm": lambda x: tw.layer_norm(x, SHAPE[-2:]),
    "group_norm": lambda x: tw.group_norm(x, 3) + tw.group_norm(x[:1], 1),
    "channels last": lambda x: tw.group_norm(x.permute(0, 3, 1, 2), 10),
    "matmul": lambda x: x[0, :3] @ x[1, 0].T,
    "one matmul": lambda x: x[0].flatten(0, 1).T @ x[1].flatten(0, 1),
    "one row": lambda x: x[0, 0, 0] @ x.flatten(0, 2).T,
    "few rows": lambda x: x[0, 0, :9, :145] @ x.movedim(2, 0).flatten(1),
    "attention": lambda x: tw.scaled_dot_product_attention(
        x[0, :3], x[1, :3], x[2, :3], is_causal=True
    ),
    "scatter_add": scatter_add,
}


@cpu_only
@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
@pytest.mark.parametrize("dtype", [tw.float32, tw.bfloat16])
@pytest.mark.usefixtures("instruction_set")
def test_same_bits(op, dtype, layout, set_threads):
    array = normal(SHAPE, dtype)
    results = set()
    for threads, padding in [(1, np.nan), (2, 3e38), (5, 0)]:
        set_threads(threads)
        result = op(make(array, layout, padding))
        assert result.isfinite().all()
        results.add(result.to(tw.ROW_MAJOR).tobytes())
    assert len(results) == 1
