import numpy as np
import pytest
import tilewise as tw
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    DTYPES,
    FLOATS,
    assert_close,
    assert_same,
    cpu_only,
    make,
    normal,
    random_bits,
    to_torch,
    wide,
)
from strategies import dims_of, float_views, small_numbers, views

pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")


def draw_dims(data, rank):
    dims = data.draw(st.lists(st.integers(0, rank - 1), unique=True)) if rank else []
    return [dim - rank * data.draw(st.booleans()) for dim in dims] or None


@given(float_views(), st.booleans(), st.data())
def test_sums_of_floats(pair, keepdim, data):
    tensor, array = pair
    dims, x = draw_dims(data, array.ndim), wide(array)
    options = {"dim": dims or list(range(array.ndim)), "keepdim": keepdim}
    for name, args in [
        ("sum", {}),
        ("mean", {}),
        ("var", {}),
        ("std", {"correction": 0}),
        ("logsumexp", {}),
    ]:
        if name == "logsumexp" and not array.ndim:
            continue
        result = getattr(tensor, name)(dims, keepdim=keepdim, **args)
        assert result.layout == tensor.layout
        scale = (
            getattr(x.abs(), name)(**options) if name in ("sum", "mean") else name == "logsumexp"
        )
        # The reference backend adds float64 one term at a time.
        assert_close(
            result,
            getattr(x, name)(**options, **args),
            tensor.dtype,
            4 if tensor.dtype is not tw.float64 else 64,
            scale,
        )
    for p in (0, 1, 2, 3.5) + ((np.inf, -np.inf) if array.size else ()):
        expected = torch.linalg.vector_norm(x, p, **options)
        assert_close(
            tensor.norm(p, dims, keepdim),
            expected,
            tensor.dtype,
            64 if tensor.dtype is tw.float64 else 8,
        )


@given(views(values=small_numbers), st.booleans(), st.data())
def test_exact_reductions(pair, keepdim, data):
    tensor, array = pair
    dims = draw_dims(data, array.ndim)
    options = {"axis": dims and tuple(dims), "keepdims": keepdim}
    exact = array.astype(np.float64 if tensor.dtype in FLOATS else np.int64)
    assert_same(tensor.any(dims, keepdim), exact.any(**options), tensor.layout)
    assert_same(tensor.all(dims, keepdim), exact.all(**options))
    assert_same(tensor.count_nonzero(dims), np.int64(np.count_nonzero(exact, options["axis"])))
    assert_same(tensor.sum(dims, keepdim, tw.int64), exact.astype(np.int64).sum(**options))
    if tensor.dtype not in FLOATS:
        assert_same(tensor.prod(dims, keepdim).to(tw.int64), exact.prod(**options))
    if array.size:
        assert_same(tensor.amax(dims, keepdim), exact.max(**options).astype(array.dtype))
        assert_same(tensor.amin(dims, keepdim), exact.min(**options).astype(array.dtype))
        dim = dims[0] if dims else None
        assert_same(tensor.argmax(dim, keepdim), exact.argmax(dim, keepdims=keepdim), tensor.layout)
        assert_same(tensor.argmin(dim, keepdim), exact.argmin(dim, keepdims=keepdim))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.usefixtures("instruction_set")
def test_nan_and_infinity(dtype, layout):
    array = normal((40, 70), dtype)
    array[[1, 1, 2, 3, 5, 5, 39], [69, 20, 0, 3, 8, 50, 66]] = (
        np.nan,
        np.nan,
        np.inf,
        -np.inf,
        np.inf,
        -np.inf,
        np.nan,
    )
    array[7] = array[:, 33] = -np.inf
    tensor, x = make(array, layout), wide(array)
    for dim in (0, 1):
        for name in ("sum", "var", "amax", "amin", "logsumexp", "prod"):
            assert_close(getattr(tensor, name)(dim), getattr(x, name)(dim), dtype, 40, scale=1)
        for name in ("max", "min"):
            values, indices = getattr(tensor, name)(dim)
            assert_close(values, getattr(x, name)(dim).values, dtype, 0)
            assert_same(indices, getattr(x, name)(dim).indices)
        assert_close(tensor.cumsum(dim), x.cumsum(dim), dtype, scale=40)


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype not in FLOATS])
def test_integers_lose_no_bits(dtype, layout):
    array = random_bits((50, 70), dtype)
    tensor = make(array, layout)
    total = np.uint64 if dtype is tw.uint64 else np.int64
    for dim in (0, 1):
        assert_same(tensor.sum(dim), array.sum(dim, total))
        assert_same(tensor.cumsum(dim), array.cumsum(dim, total))
        assert_same(tensor.max(dim).values, array.max(dim))
        assert_same(tensor.min(dim).indices, array.argmin(dim))
    assert_same(tensor.cumsum(1, tw.int8), array.astype(np.int8).cumsum(1, np.int8))


@given(float_views(min_rank=1), st.data())
def test_cumsum(pair, data):
    tensor, array = pair
    dim = data.draw(dims_of(array.ndim))
    result = tensor.cumsum(dim)
    assert result.layout == tensor.layout
    assert_close(
        result,
        wide(array).cumsum(dim),
        tensor.dtype,
        4,
        wide(array).abs().cumsum(dim) * (tensor.dtype is tw.float64),
    )


def test_a_dtype_is_cast_to_before_the_sum():
    x = tw.asarray([0.6, 0.6, 257.0])
    assert (x.sum(dtype=tw.int32).item(), x.cumsum(0, tw.int64).tolist()) == (257, [0, 0, 257])
    assert tw.asarray([1, 2]).mean(dtype=tw.float32).item() == 1.5
    assert tw.full((3000,), 1.0, dtype=tw.bfloat16).sum(dtype=tw.float32).item() == 3000


def test_padding_reaches_no_result():
    assert tw.zeros(1, 10, dtype=tw.bfloat16, layout=tw.TILE).exp().sum(
        1, keepdim=True
    ).tolist() == [[10]]
    ones = tw.ones(1, 2, 3, 4, dtype=tw.bfloat16, layout=tw.TILE)
    assert (-ones).max(-1).values.flatten().tolist() == [-1] * 6
    assert ones.min(-1).values.flatten().tolist() == [1] * 6
    counted = tw.arange(1.0, 7).reshape(1, 1, 2, 3).to(tw.TILE)
    assert counted.mean((-2, -1)).item() == counted.var((-2, -1)).item() == 3.5
    assert counted.var((-2, -1), correction=0).item() == np.float32(35 / 12)


def test_a_negative_dim_is_the_same_dim():
    x = tw.arange(24, dtype=tw.bfloat16).reshape(2, 3, 4).to(tw.TILE)
    assert x.max(-3).values.tolist() == np.arange(12, 24).reshape(3, 4).tolist()


def test_moments_after_a_swap_of_dims(layout):
    x = tw.asarray([[[1.0, 2, 3, 4], [3, 6, 9, 12]]], layout=layout).transpose(1, 2)
    assert x.mean(2, True).tolist() == [[[2], [4], [6], [8]]]
    assert x.var(2, unbiased=False, keepdim=True).tolist() == [[[1], [4], [9], [16]]]


@cpu_only
@pytest.mark.parametrize("shape", [(3, 400_001), (700, 1100)])
@pytest.mark.parametrize("dim", [0, 1])
def test_a_long_scan_of_narrow_integers_wraps_round(shape, dim):
    array = np.random.default_rng(0).integers(-128, 128, shape, np.int8)
    assert_same(make(array).cumsum(dim, dtype=tw.int16), array.cumsum(dim, np.int16))


def test_a_long_scan_does_not_drift():
    steps = np.full((1, 72192, 9), 0.01, np.float32)
    assert_close(make(steps, tw.TILE).cumsum(1), wide(steps).cumsum(1), tw.float32, 0.01)


@cpu_only
@pytest.mark.parametrize(
    "shape", [(3_000_000,), (3, 700_001), (300_001, 5), (2100, 2200), (70, 33, 500)]
)
@pytest.mark.usefixtures("instruction_set")
def test_long_reductions_about_a_large_mean(shape, layout):
    if layout.is_tiled and len(shape) == 1:
        shape = (40_000,)
    array = normal(shape, mean=10_000)
    tensor, x = make(array, layout), wide(array)
    for dim in (None, 0, -1):
        assert_close(tensor.sum(dim), x.sum(dim), tw.float32)
        assert_close(tensor.var(dim), x.var(dim), tw.float32, 8)
        assert_same(tensor.argmax(dim), to_torch(array).argmax(dim))


@pytest.mark.parametrize("size", [1e-25, 3e17, 1e30])
def test_variance_of_values_whose_squares_do_not_fit_float32(size, layout):
    array = normal((70, 50), deviation=size)
    tensor, x = make(array, layout), wide(array)
    for dim in (None, 0, 1):
        assert_close(tensor.std(dim), x.std(dim), tw.float32)
    assert tw.full((1000,), 1e37, layout=layout).var().item() == 0


@pytest.mark.parametrize("dtype", [tw.int32, tw.int64, tw.float64])
@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_the_first_of_many_equal_extremes_wins(name, dtype, layout):
    array = np.random.default_rng(0).integers(0, 40, (37, 210)).astype(dtype.name)
    if dtype is tw.float64:
        array[::3, 100::7] = np.nan
    for key in (np.s_[:], np.s_[1:, 3:], np.s_[:, ::-1]):
        for dim in (0, 1, None):
            found = getattr(make(array, layout)[key], name)(dim)
            assert found.tolist() == getattr(array[key], name)(dim).tolist()
