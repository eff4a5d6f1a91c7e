import math

import numpy as np
import pytest
import tilewise as tw
import torch
from oracle import DTYPES, FLOATS, assert_same, cpu_only, numpy_dtype, torch_dtype


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 33, 70)])
def test_constants(shape, dtype, layout):
    ones = tw.ones(shape, dtype=dtype, layout=layout)
    assert_same(ones, np.ones(shape, numpy_dtype(dtype)), layout)
    assert_same(tw.zeros_like(ones), np.zeros(shape, numpy_dtype(dtype)), layout)
    assert_same(tw.full_like(ones, 100), np.full(shape, 100, numpy_dtype(dtype)), layout)
    assert tw.empty_like(ones, dtype=tw.int8).shape == shape


@pytest.mark.parametrize("like", [tw.empty_like, tw.zeros_like, tw.ones_like])
def test_like_keeps_the_order_in_memory(like, layout):
    assert like(tw.zeros(40, 70, layout=layout).T).T.is_contiguous()


def test_default_dtypes():
    assert [tw.full((), value).dtype for value in (True, 1, 1.0)] == [tw.bool, tw.int64, tw.float32]
    assert tw.zeros(2, 3).dtype is tw.rand(2).dtype is tw.empty(()).dtype is tw.float32


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(2**63 - 1, tw.int64), (-(2**63), tw.int64), (2**64 - 1, tw.uint64), (0.1, tw.float64)],
)
def test_scalars_lose_nothing(value, dtype):
    assert tw.full((2,), value, dtype=dtype).tolist() == [value] * 2
    assert tw.asarray(value, dtype).item() == value


@pytest.mark.parametrize(
    "args",
    [
        (0,),
        (70,),
        (3, 100, 7),
        (5, -40, -3),
        (2.5,),
        (0, 1, 0.125),
        (2**62, 2**62 + 5),
        (-(2**63), 2**62, 2**61),
    ],
)
def test_arange(args, layout):
    whole = all(isinstance(arg, int) for arg in args)
    expected = np.array(range(*args), np.int64) if whole else torch.arange(*args)
    assert_same(tw.arange(*args, layout=layout), expected, layout)


@pytest.mark.parametrize("dtype", [tw.bfloat16, tw.int32, tw.float64])
def test_long_arange(dtype):
    assert_same(tw.arange(300_001, dtype=dtype), torch.arange(300_001).to(torch_dtype(dtype)))


def distance_from(cdf, samples):
    """The Kolmogorov-Smirnov statistic, scaled so that it passes 1.95 once in a thousand."""
    n = samples.size
    return np.abs(cdf(np.sort(samples)) - np.arange(n) / n).max() * math.sqrt(n)


@pytest.mark.parametrize("dtype", [tw.float32, tw.float64])
def test_distributions(dtype):
    tw.manual_seed(1)
    uniform, normal = tw.rand(200_000, dtype=dtype).numpy(), tw.randn(200_000, dtype=dtype).numpy()
    assert distance_from(lambda x: x, uniform) < 1.95
    assert distance_from(lambda x: torch.special.ndtr(torch.from_numpy(x)).numpy(), normal) < 1.95
    for lag in (1, 2, 4):
        assert abs(np.corrcoef(normal[lag:], normal[:-lag])[0, 1]) < 0.01
        assert abs(np.corrcoef(normal[lag:] ** 2, normal[:-lag] ** 2)[0, 1]) < 0.01


def test_the_generator_is_philox():
    # Random123's known answer for a zero key and counter.
    tw.manual_seed(0)
    words = [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert tw.rand(4).tolist() == [(word >> 8) / 2**24 for word in words]


@pytest.mark.parametrize("dtype", FLOATS)
def test_rand_stays_below_1(dtype):
    values = tw.rand(100_000, dtype=dtype).double().numpy()
    assert values.min() >= 0
    assert 0.99 < values.max() < 1


@cpu_only
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.usefixtures("instruction_set")
def test_random_numbers_depend_on_the_seed_alone(dtype, layout, set_threads):
    def draw(**options):
        tw.manual_seed(7)
        return [op(3, 211, 257, dtype=dtype, **options) for op in (tw.rand, tw.randn, tw.randn)]

    with tw.backend("reference"):
        expected = [tensor.numpy() for tensor in draw()]
    assert not np.array_equal(expected[1], expected[2])
    for threads in (1, 5):
        set_threads(threads)
        for tensor, array in zip(draw(layout=layout), expected, strict=True):
            assert_same(tensor, array, layout)
