import itertools

import numpy as np
import pytest
import tilewise as tw
import torch
import torch.nn.functional as F
from gradcheck import against_torch
from hypothesis import given
from hypothesis import strategies as st
from oracle import FLOATS, assert_close, assert_same, cpu_only, make, normal, random_bits, wide
from strategies import broadcast_from, float_views, floats, layouts

edges = st.sampled_from([1, 2, 3, 6, 7, 15, 16, 17, 31, 32, 33, 64, 65, 0])
batches = st.sampled_from([(), (), (2,), (3, 1, 2)])


def assert_product(result, x, y):
    x, y = wide(x), wide(y)
    assert_close(result, x @ y, result.dtype, 4, x.abs() @ y.abs())


@given(batches, edges, edges, edges, floats, st.data())
def test_any_views_and_broadcasts(batch, m, k, n, dtype, data):
    left = data.draw(st.sampled_from([(*data.draw(broadcast_from(batch)), m, k)] * 3 + [(k,)]))
    right = data.draw(st.sampled_from([(*data.draw(broadcast_from(batch)), k, n)] * 3 + [(k,)]))
    (a, x), (b, y) = data.draw(float_views(left, dtype)), data.draw(float_views(right, dtype))
    result = a @ b
    assert (result.layout, result.dtype) == (a.layout, dtype)
    assert_product(result, x, y)


def stored(array, layout, transposed):
    return make(array.swapaxes(-1, -2).copy(), layout).mT if transposed else make(array, layout)


# One or a few rows, a few columns, several blocks in each direction, and many tiny matrices.
SIZES = [
    ((1, 1100), (1100, 2100)),
    ((9, 4200), (4200, 131)),
    ((23, 70), (70, 600)),
    ((700, 300), (300, 2)),
    ((800, 800), (800, 801)),
    ((53, 2501), (2501, 841)),
    ((3, 50, 100), (100, 70)),
    ((4, 64, 40), (40, 96)),
    ((30, 40, 4, 4), (40, 4, 1)),
    ((2, 20, 8300), (2, 8300, 35)),
    ((3, 1, 1), (3, 1, 900)),
]


@cpu_only
@pytest.mark.parametrize(("left", "right"), SIZES)
@pytest.mark.parametrize("dtype", [tw.float32, tw.bfloat16])
@pytest.mark.usefixtures("instruction_set")
def test_each_method_with_all_four_transposes(left, right, dtype, layout):
    x, y = normal(left, dtype), normal(right, dtype, 1)
    for flips in itertools.product([False, True], repeat=2):
        assert_product(stored(x, layout, flips[0]) @ stored(y, layout, flips[1]), x, y)


@cpu_only
def test_an_odd_depth_takes_nothing_from_the_product_before(layout):
    nan = tw.full((130, 130), np.nan, dtype=tw.bfloat16, layout=layout)
    assert (nan @ nan).isnan().all()
    x, y = normal((40, 37), tw.bfloat16), normal((37, 144), tw.bfloat16, 1)
    assert_product(make(x, layout) @ make(y, layout), x, y)


@pytest.mark.parametrize("dtype", [tw.int8, tw.int16, tw.int32, tw.int64])
def test_many_tiny_integer_matrices_wrap(dtype, layout):
    x, y = random_bits((40, 3, 5), dtype, 0), random_bits((40, 5, 2), dtype, 1)
    assert_same(make(x, layout) @ make(y, layout), x @ y)


@pytest.mark.parametrize("dtype", [tw.int8, tw.int32, tw.int64, tw.uint64])
def test_integers_wrap(dtype, layout):
    x, y = random_bits((2, 13, 200), dtype), random_bits((200, 37), dtype, 1)
    assert_same(make(x, layout) @ make(y, layout), x @ y)


def test_named_forms_and_a_long_dot(layout):
    x, y = normal((2, 5, 40)), normal((2, 40, 3), seed=1)
    assert_product(make(x, layout).bmm(make(y)), x, y)
    assert_product(make(x[0], layout).mm(make(y[0])), x[0], y[0])
    steps = np.full(100_000, 0.1, np.float32)
    assert_close(
        tw.dot(make(steps), make(steps, layout)), wide(steps) @ wide(steps), tw.float32, 32
    )


ACTIVATIONS = {None: lambda x: x, "relu": F.relu, "gelu": F.gelu, "silu": F.silu, "tanh": F.tanh}


@pytest.mark.parametrize(
    ("shape", "outputs"),
    [((70,), 130), ((2, 37, 70), 45), ((5, 70), 300), ((90, 64), 2), ((4, 0), 3)],
)
@pytest.mark.parametrize("dtype", FLOATS)
def test_linear(shape, outputs, dtype, layout):
    x, weight, bias = (
        normal(shape, dtype),
        normal((outputs, shape[-1]), dtype, 1),
        normal(outputs, dtype, 2),
    )
    scale = F.linear(wide(x).abs(), wide(weight).abs(), wide(bias).abs())
    for name, activation in ACTIVATIONS.items():
        result = tw.linear(make(x, layout), make(weight, layout), make(bias, layout), name)
        assert_close(
            result, activation(F.linear(wide(x), wide(weight), wide(bias))), dtype, 4, scale
        )


def assert_attends(tensors, arrays, mask=None, **options):
    peer_mask = (
        None if mask is None else torch.from_numpy(mask) if mask.dtype == bool else wide(mask)
    )
    result = tw.scaled_dot_product_attention(
        *tensors, None if mask is None else make(mask, tensors[1].layout), **options
    )
    assert result.layout == tensors[0].layout
    expected = F.scaled_dot_product_attention(*map(wide, arrays), peer_mask, **options)
    assert_close(result, expected, tensors[0].dtype, 16, scale=2)


@given(
    batches, edges.filter(bool), edges.filter(bool), st.sampled_from([1, 8, 33]), floats, st.data()
)
def test_attention(batch, queries, keys, depth, dtype, data):
    shared = data.draw(broadcast_from(batch))
    shapes = [
        (*batch, queries, depth),
        (*shared, keys, depth),
        (*shared, keys, data.draw(st.sampled_from([5, 16]))),
    ]
    tensors, arrays = zip(*(data.draw(float_views(shape, dtype)) for shape in shapes), strict=True)
    mask = normal(
        (*data.draw(broadcast_from(batch)), data.draw(st.sampled_from([1, queries])), keys),
        dtype,
        5,
    )
    options = data.draw(
        st.sampled_from(
            [{}, {"is_causal": True}, {"mask": mask}, {"mask": mask > 0}, {"scale": -0.1}]
        )
    )
    assert_attends(tensors, arrays, **options)


@cpu_only
@pytest.mark.parametrize(("queries", "keys"), [(530, 530), (1, 700), (900, 300), (100, 600)])
@pytest.mark.usefixtures("instruction_set")
def test_attention_over_several_blocks(queries, keys, layout):
    arrays = [normal((3, length, 48), seed=i) for i, length in enumerate([queries, keys, keys])]
    tensors = [make(array, layout) for array in arrays]
    late = np.arange(keys) > np.arange(queries)[:, None] + 270
    for options in [{}, {"is_causal": True}, {"mask": late}]:
        assert_attends(tensors, arrays, **options)


@given(layouts)
def test_grouped_queries(layout):
    arrays = [normal((2, heads, 5, 8), seed=i) for i, heads in enumerate([6, 2, 2])]
    assert_attends(
        [make(array, layout) for array in arrays], arrays, normal((6, 5, 5)), enable_gqa=True
    )


def test_attention_dropout_keeps_the_mean():
    tw.manual_seed(0)
    zeros, ones = tw.zeros(200, 4), tw.ones(200, 1)
    result = tw.scaled_dot_product_attention(zeros, zeros, ones, dropout_p=0.5)
    assert abs(result.mean().item() - 1) < 0.02
    assert 0.05 < result.std().item() < 0.1


@cpu_only
@pytest.mark.parametrize("dtype", [tw.int32, tw.float64, tw.float32, tw.bfloat16])
def test_a_long_inner_product_of_views(dtype, layout):
    arrays = np.random.default_rng(0).integers(-3, 4, (2, 2, 300_001))
    x, y = (make(it, layout).to(dtype) for it in arrays)
    expected = arrays[0, 1, 5:] @ arrays[1, 0, :-5]
    assert x[1, 5:].dot(y[0, :-5]).item() == tw.tensor(int(expected)).to(dtype).item()


@pytest.mark.parametrize(("dtype", "bias"), [(tw.bfloat16, 2**-8), (tw.bfloat4_b, 0.09375)])
def test_an_activation_rounds_once_also_while_it_is_recorded(dtype, bias):
    x, weight, b = (tw.full(s, v).to(dtype) for s, v in [((1,), -2.0), ((1, 1), 1.5), ((1,), bias)])
    expected = F.gelu(torch.tensor([-3 + bias], dtype=torch.float64))
    for requires_grad in (False, True):
        result = tw.linear(x.requires_grad_(requires_grad), weight, b, activation="gelu")
        assert result.dtype is dtype
        assert result.tolist() == tw.tensor(expected.tolist()).to(dtype).tolist()


@cpu_only
@pytest.mark.parametrize("dtype", [tw.int8, tw.int32])
@pytest.mark.parametrize("sizes", [(50, 700, 131), (3, 9000, 20), (70, 1, 1)])
@pytest.mark.usefixtures("instruction_set")
def test_narrow_integers_in_several_blocks(sizes, dtype, layout):
    x, y = random_bits(sizes[:2], dtype), random_bits(sizes[1:], dtype, 1)
    assert_same(make(x, layout) @ make(y, layout), x @ y)


@cpu_only
@pytest.mark.parametrize("dtype", [tw.float32, tw.bfloat16, tw.float64])
@pytest.mark.parametrize("shape", [(3, 50, 40), (2, 2, 600, 33), (5, 7, 20)])
@pytest.mark.parametrize(
    "function",
    [
        lambda t, x, w: x @ w,
        lambda t, x, w: t.linear(x[..., 1:, :], w.T),
        lambda t, x, w: w.T @ x.mT,
        lambda t, x, w: w[:, 0] @ x.mT,
    ],
)
def test_a_matrix_that_a_ragged_batch_shares(function, shape, dtype, layout):
    against_torch(function, [normal(shape, dtype), normal((shape[-1], 70), dtype, 1)], layout)
