import numpy as np
import pytest
import tilewise as tw
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from oracle import FLOATS, assert_close, assert_same, cpu_only, make, normal, wide
from strategies import dims_of, float_views


def draw_parameters(data, shape, dtype, count=2):
    """Each is a tensor and its float64 twin, or None twice."""
    pairs = [data.draw(st.one_of(st.none(), float_views(shape, dtype))) for _ in range(count)]
    return [pair and pair[0] for pair in pairs], [pair and wide(pair[1]) for pair in pairs]


def standardized(x, dims):
    return (x - x.mean(dims, keepdim=True)) / (
        x.var(dims, correction=0, keepdim=True) + 1e-5
    ).sqrt()


def group_norm(x, groups, weight=None, bias=None):
    """PyTorch's own loses digits in float64, and refuses groups of one element."""
    if not x.numel():
        return x
    y = standardized(x.reshape(len(x), groups, -1), [2]).reshape(x.shape)
    by_channel = (-1,) + (1,) * (x.ndim - 2)
    y = y if weight is None else y * weight.reshape(by_channel)
    return y if bias is None else y + bias.reshape(by_channel)


@given(float_views(min_rank=2), st.data())
def test_group_norm(pair, data):
    tensor, array = pair
    channels = array.shape[1]
    groups = data.draw(
        st.sampled_from([n for n in range(1, max(channels, 1) + 1) if channels % n == 0])
    )
    ours, theirs = draw_parameters(data, (channels,), tensor.dtype)
    result, mean, rstd = tw.group_norm_with_stats(tensor, groups, *ours)
    assert result.layout == mean.layout == tensor.layout
    # A group of two nearly equal values magnifies the rounding of its mean by up to 1 / sqrt(eps).
    ulps = 300 if tensor.dtype is tw.float64 else 4
    assert_close(result, group_norm(wide(array), groups, *theirs), tensor.dtype, ulps, scale=4)
    if array.size:
        grouped = wide(array).reshape(len(array), groups, -1)
        assert_close(mean, grouped.mean(2), mean.dtype, ulps, scale=1)
        assert_close(rstd, (grouped.var(2, correction=0) + 1e-5).rsqrt(), rstd.dtype, ulps)


@pytest.mark.parametrize("shape", [(4, 4), (4, 4, 4), (1, 4, 4, 4), (2, 4, 3, 2, 5)])
def test_group_norm_finds_its_channels_at_any_rank(shape, layout):
    x, weight, bias = normal(shape), normal(4, seed=1), normal(4, seed=2)
    result = tw.group_norm(make(x, layout), 2, make(weight, layout), make(bias))
    assert_close(result, F.group_norm(wide(x), 2, wide(weight), wide(bias)), tw.float32, scale=4)


def test_group_norm_does_not_depend_on_padding():
    array = normal((1, 1, 259, 1024), tw.bfloat16)
    results = [
        tw.group_norm(make(array, tw.TILE, fill).permute(0, 3, 1, 2), 32) for fill in (0, 0.5, 2, 7)
    ]
    assert len({result.tobytes() for result in results}) == 1
    assert results[0].permute(0, 2, 3, 1).is_contiguous()
    assert_close(
        results[0], F.group_norm(wide(array).permute(0, 3, 1, 2), 32), tw.bfloat16, scale=1
    )


@given(float_views(min_rank=1), st.data())
def test_layer_norm_and_rms_norm(pair, data):
    tensor, array = pair
    shape = array.shape[-data.draw(st.integers(1, array.ndim)) :]
    ours, theirs = draw_parameters(data, shape, tensor.dtype)
    ulps = 300 if tensor.dtype is tw.float64 else 4
    result = tw.layer_norm(tensor, shape, *ours)
    assert result.layout == tensor.layout
    assert_close(result, F.layer_norm(wide(array), shape, *theirs), tensor.dtype, ulps, scale=4)
    assert_close(
        tw.rms_norm(tensor, shape, ours[0], 1e-6),
        F.rms_norm(wide(array), shape, theirs[0], 1e-6),
        tensor.dtype,
        ulps,
    )


def test_layer_norm_does_not_cancel(layout):
    x = tw.asarray([[1999.25, 1999.75, 2000.25, 2000.75]] * 5, layout=layout)
    np.testing.assert_allclose(
        tw.layer_norm(x, 4).numpy(), [[-1.34162, -0.44721, 0.44721, 1.34162]] * 5, atol=1e-5
    )


@pytest.mark.usefixtures("instruction_set")
def test_norms_of_unit_noise_round_ten_thousand(layout):
    array = normal((2, 32, 33, 50), mean=10_000)
    tensor, x = make(array, layout), wide(array)
    assert_close(tw.layer_norm(tensor, (33, 50)), standardized(x, [2, 3]), tw.float32, scale=1)
    assert_close(tw.group_norm(tensor, 4), group_norm(x, 4), tw.float32, scale=1)
    last = (0, 3, 1, 2)
    assert_close(
        tw.group_norm(tensor.permute(last), 5), group_norm(x.permute(last), 5), tw.float32, scale=1
    )


@given(float_views(min_rank=1), st.data())
def test_softmax(pair, data):
    tensor, array = pair
    dim = data.draw(dims_of(array.ndim))
    result = tensor.softmax(dim)
    assert result.layout == tensor.layout
    assert_close(result, wide(array).softmax(dim), tensor.dtype, 8)
    assert_close(tensor.log_softmax(dim), wide(array).log_softmax(dim), tensor.dtype, 8, scale=1)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.usefixtures("instruction_set")
def test_rows_with_nan_and_infinity(dtype, layout):
    array = normal((40, 37), dtype)
    array[[1, 2, 3, 4, 39], [36, 0, 3, 9, 20]] = np.nan, np.inf, -np.inf, 6e4, np.nan
    array[7] = array[:, 33] = -np.inf
    tensor, x = make(array, layout), wide(array)
    for dim in (0, 1):
        assert_close(tensor.softmax(dim), x.softmax(dim), dtype, 8)
        assert_close(tensor.log_softmax(dim), x.log_softmax(dim), dtype, 8, scale=1)
    assert_close(
        tw.layer_norm(tensor[:, :33], 33), F.layer_norm(x[:, :33], [33]), dtype, 8, scale=1
    )
    assert_close(
        tw.rms_norm(tensor[:, :33], 33, eps=0), F.rms_norm(x[:, :33], [33], eps=0), dtype, 8
    )


def test_softmax_of_rank_0_and_with_a_dtype(layout):
    assert_same(tw.asarray(3.0, layout=layout).softmax(0), np.float32(1))
    assert_same(tw.asarray([5, 5], layout=layout).softmax(0, tw.float16), np.float16([0.5, 0.5]))


@cpu_only
@pytest.mark.parametrize("shape", [(2, 64, 200, 201), (3, 2, 5, 150_001), (1, 320, 40, 41)])
def test_rows_that_stream_or_outgrow_the_buffer(shape, layout):
    array = normal(shape)
    tensor, x = make(array, layout), wide(array)
    for dim in (1, -1):
        assert_close(tensor.softmax(dim), x.softmax(dim), tw.float32, 8)
    assert_close(tw.layer_norm(tensor, shape[-1]), standardized(x, [-1]), tw.float32, scale=1)
    assert_close(tw.group_norm(tensor, 2), group_norm(x, 2), tw.float32, scale=1)
    last = (0, 3, 1, 2)
    assert_close(
        tw.group_norm(tensor.permute(last), 1), group_norm(x.permute(last), 1), tw.float32, scale=1
    )


@pytest.mark.parametrize("shape", [(7,), (40, 37), (3, 5, 4, 33), (0, 4)])
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("weighted", [False, True])
def test_losses(shape, reduction, weighted, layout):
    dim = min(len(shape) - 1, 1)
    x, weight = normal(shape, deviation=3), np.abs(normal(shape[dim], seed=1))
    target = np.asarray(
        np.random.default_rng(0).integers(0, shape[dim], shape[:dim] + shape[dim + 1 :])
    )
    target.reshape(-1)[1::5] = -100
    soft = torch.from_numpy(normal(shape, seed=2)).softmax(dim).numpy()
    for name, labels, options in [
        ("nll_loss", target, {}),
        ("cross_entropy", target, {}),
        ("cross_entropy", np.abs(target) % shape[dim], {"ignore_index": 2, "label_smoothing": 0.2}),
        ("cross_entropy", soft, {"label_smoothing": 0.1}),
    ]:
        labels = np.asarray(labels)
        result = getattr(tw, name)(
            make(x, layout),
            make(labels, layout),
            make(weight) if weighted else None,
            reduction=reduction,
            **options,
        )
        peer_labels = wide(labels) if labels is soft else torch.from_numpy(labels)
        expected = getattr(F, name)(
            wide(x), peer_labels, wide(weight) if weighted else None, reduction=reduction, **options
        )
        assert result.layout == layout
        assert_close(result, expected, tw.float32, 8, scale=4)
