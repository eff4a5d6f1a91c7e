"""The values of every op's sample call. test_gradients.py has the gradients of the same calls."""

import numpy as np
import pytest
import tilewise as tw
from oracle import assert_close, assert_same, make, tilewise_dtype, to_torch, torch_dtype, wide
from samples import ELEMENTWISE, SAMPLES, SHAPE, arrays_of, pytorch_takes, results
from sweep_ops import RANDOM
from sweep_trials import OURS, PYTORCH

DTYPES_AND_DIMS = [(tw.float64, 0), (tw.float32, 1), (tw.bfloat16, 2), (tw.int32, 2)]
# PyTorch has these for integers too.
FLOATS_ONLY = ["conv2d"]


def assert_pytorchs(call, arrays, layout, is_random):
    """The dtypes are PyTorch's, and the values are those that it gets in float64."""
    found = results(call, OURS, [make(array, layout) for array in arrays])
    expected = results(call, PYTORCH, [to_torch(array) for array in arrays])
    widened = [wide(a) if tilewise_dtype(a).is_floating_point else to_torch(a) for a in arrays]
    for ours, theirs, exact in zip(found, expected, results(call, PYTORCH, widened), strict=True):
        assert (ours.shape, torch_dtype(ours.dtype)) == (theirs.shape, theirs.dtype)
        if is_random:
            continue
        if not ours.dtype.is_floating_point:
            assert_same(ours, exact)
            continue
        # A long sum in float64 has no wider type to be kept in.
        ulps = 64 if ours.dtype is tw.float64 else 16
        assert_close(ours, exact, ours.dtype, ulps, exact.nan_to_num(0, 0, 0).abs().max().item())


@pytest.mark.parametrize("name", SAMPLES)
def test_values_are_pytorchs(name, layout):
    calls = [(SAMPLES[name](SHAPE, dim), dtype) for dtype, dim in DTYPES_AND_DIMS]
    taken = [it for it in calls if pytorch_takes(*it)]
    assert taken, "PyTorch refuses the sample call in every dtype"
    for call, dtype in taken:
        arrays = arrays_of(call, dtype)
        if name in FLOATS_ONLY and not dtype.is_floating_point:
            with pytest.raises(TypeError, match="floating-point"):
                results(call, OURS, map(make, arrays))
        else:
            assert_pytorchs(call, arrays, layout, name in RANDOM)


def takes_one_float(name):
    call = SAMPLES[name](SHAPE, 0)
    return len(call.inputs) == 1 and pytorch_takes(call, tw.float32)


@pytest.mark.parametrize("name", [name for name in ELEMENTWISE if takes_one_float(name)])
def test_kinks_infinities_and_nan_go_as_in_pytorch(name):
    array = np.float32([0, 0.5, 1, 2.5, 3, 6, np.inf, np.nan]) * np.float32([[1], [-1]])
    found, exact = getattr(OURS, name)(make(array, tw.TILE)), getattr(PYTORCH, name)(wide(array))
    if exact.is_floating_point():
        largest = float(np.finfo(np.float32).max)
        exact = exact.where(exact.isinf(), exact.clamp(-largest, largest))
        assert_close(found, exact, tw.float32, scale=1)
    else:
        assert_same(found, exact)
