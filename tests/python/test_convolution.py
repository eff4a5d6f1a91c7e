"""conv2d, unfold and fold, against PyTorch."""

import numpy as np
import pytest
import tilewise as tw
import torch
from gradcheck import TORCH, against_torch
from oracle import FLOATS, assert_close, assert_same, cpu_only, make, normal, to_torch, wide

# The input, the weight and the options.
CONVOLUTIONS = {
    "plain": ((2, 3, 9, 35), (5, 3, 3, 3), {}),
    "pointwise": ((2, 33, 4, 5), (35, 33, 1, 1), {}),
    "pointwise with a stride": ((1, 4, 7, 7), (2, 4, 1, 1), {"stride": 2, "padding": 1}),
    "stem": ((1, 3, 20, 33), (4, 3, 7, 7), {"stride": 2, "padding": 3}),
    "uneven": (
        (2, 4, 17, 18),
        (6, 2, 2, 3),
        {"stride": (3, 2), "padding": (0, 4), "dilation": (2, 3), "groups": 2},
    ),
    "depthwise": ((2, 5, 6, 7), (10, 1, 3, 3), {"padding": 1, "groups": 5}),
    "few outputs": ((2, 40, 9, 35), (3, 40, 3, 2), {"padding": (1, 2)}),
    "few outputs in groups": ((2, 66, 9, 7), (4, 33, 2, 3), {"dilation": (3, 1), "groups": 2}),
    "few outputs, mostly padding": ((1, 5, 2, 17), (2, 5, 5, 3), {"padding": (6, 20)}),
    "one window": ((3, 2, 4, 5), (1, 2, 4, 5), {}),
    "one channel and pixel": ((2, 1, 1, 1), (3, 1, 3, 3), {"padding": 2}),
    "no batch": ((3, 6, 7), (2, 3, 2, 2), {"stride": 5}),
    "empty batch": ((0, 3, 6, 7), (2, 3, 2, 2), {}),
}


def convolution(options, channels_last):
    def function(t, x, *rest):
        return t.conv2d(x.movedim(-1, -3) if channels_last else x, *rest, **options)

    return function


def arrays_of(shape, weight, dtype, channels_last):
    image = normal(shape, dtype)
    image = np.moveaxis(image, -3, -1).copy() if channels_last else image
    return [image, normal(weight, dtype, 1), normal(weight[:1], dtype, 2)]


def assert_convolves(function, arrays, layout):
    found = function(tw, *(make(array, layout) for array in arrays))
    assert found.layout == layout
    sizes = function(TORCH, *(wide(array).abs() for array in arrays))
    assert_close(found, function(TORCH, *map(wide, arrays)), make(arrays[0]).dtype, 4, sizes)


@pytest.mark.parametrize("name", CONVOLUTIONS)
@pytest.mark.parametrize("channels_last", [False, True])
def test_values_and_gradients(name, channels_last, layout):
    shape, weight, options = CONVOLUTIONS[name]
    function = convolution(options, channels_last)
    for dtype in FLOATS:
        assert_convolves(function, arrays_of(shape, weight, dtype, channels_last), layout)
    arrays = arrays_of(shape, weight, tw.float32, channels_last)
    assert_convolves(function, arrays[:2], layout)
    against_torch(function, arrays, layout)


@cpu_only
@pytest.mark.parametrize("channels_last", [False, True])
def test_windows_that_take_several_parts(channels_last, layout):
    function = convolution({"padding": 2, "stride": (2, 1), "groups": 2}, channels_last)
    arrays = arrays_of((2, 16, 81, 70), (4, 8, 5, 5), tw.float32, channels_last)
    assert_convolves(function, arrays, layout)
    against_torch(function, arrays, layout)


@cpu_only
@pytest.mark.parametrize("channels_last", [False, True])
def test_few_outputs_in_several_bands(channels_last, layout):
    function = convolution({"padding": 1, "dilation": (2, 1)}, channels_last)
    arrays = arrays_of((2, 36, 90, 100), (16, 36, 3, 3), tw.float32, channels_last)
    assert_convolves(function, arrays, layout)
    against_torch(function, arrays, layout)


def test_channels_stay_last():
    x = tw.ones((2, 6, 7, 3)).permute(0, 3, 1, 2)
    assert tw.conv2d(x, tw.ones((4, 3, 2, 2))).permute(0, 2, 3, 1).is_contiguous()


@pytest.mark.parametrize("name", [name for name in CONVOLUTIONS if name != "empty batch"])
def test_unfold_and_fold(name, layout):
    shape, weight, options = CONVOLUTIONS[name]
    options = {"kernel_size": weight[2:]} | {k: v for k, v in options.items() if k != "groups"}
    array = normal(shape)
    columns = torch.nn.functional.unfold(to_torch(array), **options)
    assert_same(tw.unfold(make(array, layout), **options), columns, layout)
    array = normal(columns.shape, seed=1)
    found = tw.fold(make(array, layout), shape[-2:], **options)
    assert found.layout == layout
    sums, sizes = (TORCH.fold(it, shape[-2:], **options) for it in (wide(array), wide(array).abs()))
    assert_close(found, sums, tw.float32, 4, sizes)


def test_unfold_does_not_alias_its_input(layout):
    x = make(np.ones((1, 2, 3, 4), "f4"), layout)
    tw.unfold(x, 1).zero_()
    assert x.all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, w: tw.conv2d(x[0, 0], w), "must be .N, C, height, width"),
        (lambda x, w: tw.conv2d(x, w[:, :3]), "does not fit 1 groups"),
        (lambda x, w: tw.conv2d(x, w, groups=0), "does not fit 0 groups"),
        (lambda x, w: tw.conv2d(x, w, tw.ones(3)), r"bias must have shape \[2\]"),
        (lambda x, w: tw.conv2d(x, w, stride=0), "stride must be"),
        (lambda x, w: tw.conv2d(x, w, padding=-1), "padding must be"),
        (lambda x, w: tw.conv2d(x, w, padding=(1, 1, 1)), "one or two numbers"),
        (lambda x, w: tw.conv2d(x, w, dilation=3), "does not fit a padded image"),
        (lambda x, w: tw.conv2d(x, w[:, :, :0]), "kernel size must be"),
        (lambda x, w: tw.conv2d(x, w.double()), "weight must be float32"),
        (lambda x, w: tw.conv2d(x.int(), w.int()), "int32"),
        (lambda x, w: tw.unfold(x, 6), "does not fit a padded image"),
        (lambda x, w: tw.fold(x[0], (4, 4), 2), r"must be \(N, C \* 4, 9\)"),
    ],
)
def test_errors(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(tw.ones((1, 4, 5, 5)), tw.ones((2, 4, 3, 3)))


@cpu_only
@pytest.mark.parametrize("shape", [(700, 20, 6, 3), (2, 20, 900, 7)])
def test_many_or_narrow_images(shape, layout):
    function = convolution({"padding": 1, "groups": 2}, False)
    arrays = arrays_of(shape, (24, 10, 3, 3), tw.float32, False)
    assert_convolves(function, arrays, layout)
    against_torch(function, arrays, layout)
