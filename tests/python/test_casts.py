import itertools

import numpy as np
import pytest
import tilewise as tw
import torch
from hypothesis import given
from oracle import (
    DTYPES,
    assert_same,
    bits,
    from_torch,
    make,
    numpy_dtype,
    random_bits,
    to_torch,
    torch_dtype,
)
from strategies import dtypes, layouts, views


def castable(array, to):
    """`array` without the values whose cast PyTorch leaves to the platform."""
    if array.dtype.kind in "iub":
        return array
    with np.errstate(invalid="ignore"):
        wide = array.astype(np.float64)
    keep = ~np.isnan(wide)
    if not to.is_floating_point and to is not tw.bool:
        limits = np.iinfo(numpy_dtype(to))
        keep = (wide >= limits.min) & (wide < limits.max)
    return np.where(keep, array, np.ones((), array.dtype))


@pytest.mark.parametrize("source", DTYPES)
@pytest.mark.usefixtures("instruction_set")
def test_every_pair_agrees_with_pytorch(source, layout):
    small = np.linspace(0, 120, 1500).astype(numpy_dtype(source))
    values = np.concatenate([random_bits((1500,), source), small]).reshape(20, 150)
    for to in DTYPES:
        array = castable(values, to)
        assert_same(make(array).to(to, layout), to_torch(array).to(torch_dtype(to)), layout)


@given(views(), dtypes, layouts)
def test_casts_of_views(pair, to, layout):
    tensor, array = pair
    array = castable(array, to)
    tensor.copy_(make(array))
    assert_same(tensor.to(layout, to), to_torch(array).to(torch_dtype(to)), layout)


@pytest.mark.parametrize("half", [tw.float16, tw.bfloat16])
@pytest.mark.usefixtures("instruction_set")
def test_every_half_value_and_every_tie(half):
    halves = np.arange(2**16, dtype=np.uint16).view(numpy_dtype(half))
    exact = from_torch(to_torch(halves).float())
    np.testing.assert_array_equal(tw.asarray(halves).float().numpy(), exact)
    ordered = np.sort(exact[np.isfinite(exact)]).astype(np.float64)
    ties = np.append((ordered[1:] + ordered[:-1]) / 2, [65520, np.inf, -np.inf]).astype(np.float32)
    near = np.stack([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf)])
    assert_same(tw.asarray(near).to(half), torch.from_numpy(near).to(torch_dtype(half)))


@pytest.mark.usefixtures("instruction_set")
def test_nan_stays_nan():
    nans = np.array([0x7F800001, 0xFFFFFFFF, 0x7FC00000, 0xFF80FFFF] * 9, np.uint32).view(
        np.float32
    )
    assert set(bits(tw.asarray(nans).bfloat16().numpy())) == {0x7FC0}
    assert np.isnan(tw.asarray(nans).half().numpy()).all()
    assert tw.asarray(nans).bool().numpy().all()


@pytest.mark.usefixtures("instruction_set")
def test_floats_out_of_range_have_a_defined_integer():
    x = tw.asarray([np.nan, np.inf, -np.inf, 3e9, -1.9] * 20)
    assert x.to(tw.int32).tolist() == [0, 2**31 - 1, -(2**31), 2**31 - 1, -1] * 20
    assert x.to(tw.uint64).tolist() == [0, 2**64 - 1, 0, 3_000_000_000, 0] * 20
    assert x.to(tw.uint8).tolist()[4] == 255


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
def test_permute_keeps_integers_that_float32_cannot_hold(dtype, layout):
    array = (16777217 + np.arange(5 * 32 * 32)).astype(dtype).reshape(5, 32, 32)
    array[0, 0, :2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    assert_same(make(array, layout).permute(0, 2, 1).contiguous(), array.transpose(0, 2, 1))


def test_promotion_agrees_with_pytorch_and_else_with_numpy():
    for a, b in itertools.product(DTYPES, repeat=2):
        try:
            assert torch_dtype(tw.promote_types(a, b)) == torch.promote_types(
                torch_dtype(a), torch_dtype(b)
            )
        except RuntimeError:
            assert numpy_dtype(tw.promote_types(a, b)) == np.promote_types(a.name, b.name)
        except TypeError:
            assert np.promote_types(a.name, b.name) == np.float64
