"""TT-NN's layouts in NumPy alone, so that tests never check Tilewise against itself.

PyTorch is imported where it is used, because each process of an MPI job imports this.
"""

import math

import ml_dtypes
import numpy as np
import pytest
import tilewise as tw

LAYOUTS = [
    tw.ROW_MAJOR,
    *(tw.Tile(h, w) for h in (32, 16, 8, 4, 2, 1) for w in (32, 16)),
    *(tw.Tile(h, w, transpose=True) for h in (32, 16) for w in (32, 16)),
]
DTYPES = [dtype for dtype in tw.DType if not dtype.is_block_float]
FLOATS = [dtype for dtype in DTYPES if dtype.is_floating_point]
WIDTHS = [tw.uint8, tw.bfloat16, tw.float32, tw.int64]

# Whether `make` copies. Fusion puts off no work on borrowed memory.
OWN_MEMORY = False

# For tests of the cpu backend's own paths, at sizes that plain loops would take too long over.
cpu_only = pytest.mark.parametrize("backend", ["cpu"], indirect=True)


def numpy_dtype(dtype):
    return np.dtype(ml_dtypes.bfloat16 if dtype is tw.bfloat16 else dtype.name)


def torch_dtype(dtype):
    import torch

    return getattr(torch, dtype.name.rstrip("_"))


def tilewise_dtype(array):
    return next(dtype for dtype in DTYPES if numpy_dtype(dtype) == array.dtype)


def bits(array):
    return np.asarray(array).view(f"u{array.dtype.itemsize}")


def to_torch(array):
    import torch

    dtype = torch_dtype(tilewise_dtype(array))
    return torch.from_numpy(bits(array).copy()).view(dtype)


def from_torch(tensor):
    import torch

    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.detach().numpy()


def random_bits(shape, dtype=tw.float32, seed=0):
    """Every bit pattern may occur, signalling NaNs too, so only a true copy keeps them all."""
    rng = np.random.default_rng(seed)
    raw = rng.integers(0, 2 if dtype is tw.bool else 256, math.prod(shape) * dtype.itemsize, "u1")
    return raw.view(numpy_dtype(dtype)).reshape(shape)


def padded_shape(shape, layout):
    if not layout.is_tiled:
        return tuple(shape) or (1,)
    *batch, height, width = (1,) * (2 - len(shape)) + tuple(shape)
    return (*batch, height + -height % layout.height, width + -width % layout.width)


def positions(shape, layout):
    """Where each logical element is stored, by TT-NN's formula."""
    if not layout.is_tiled:
        return np.arange(math.prod(shape)).reshape(shape)
    *batch, rows, columns = (1,) * (2 - len(shape)) + tuple(shape)
    *_, height, width = padded_shape(shape, layout)
    th, tw_ = layout.height, layout.width
    b, h, w = np.ogrid[: math.prod(batch), :rows, :columns]
    tile = (b * (height // th) + h // th) * (width // tw_) + w // tw_
    r, c, fh = h % th, w % tw_, min(th, 16)
    if layout.transpose:
        inside = ((c // 16) * (th // 16) + r // 16) * 256 + (c % 16) * 16 + r % 16
    else:
        inside = ((r // fh) * (tw_ // 16) + c // 16) * fh * 16 + (r % fh) * 16 + c % 16
    return (tile * th * tw_ + inside).reshape(shape)


def lay_out(array, layout, pad_value=0):
    """The elements of `array` in the order of `layout`, with padding."""
    flat = np.full(math.prod(padded_shape(array.shape, layout)), pad_value, array.dtype)
    bits(flat)[positions(array.shape, layout)] = bits(array)
    return flat


def make(array, layout=tw.ROW_MAJOR, padding=None):
    """A tensor of `array` whose padding holds NaN, or all ones where the dtype has no NaN."""
    array = np.asarray(array)
    dtype = tilewise_dtype(array)
    if padding is None:
        padding = np.nan if dtype.is_floating_point else np.invert(np.zeros((), array.dtype))
    buffer = bits(lay_out(array, layout, padding))
    if not OWN_MEMORY and tw.default_device() == "cpu":
        return tw.frombuffer(buffer, array.shape, dtype, layout)
    borrowed = tw.frombuffer(buffer, array.shape, dtype, layout, np.asarray(padding).item())
    return borrowed.to(tw.default_device(), copy=True)[...]


def normal(shape, dtype=tw.float32, seed=0, mean=0.0, deviation=1.0):
    values = np.random.default_rng(seed).normal(mean, deviation, shape)
    return np.asarray(values).astype(numpy_dtype(dtype))


def wide(array):
    """As a float64 torch tensor."""
    import torch

    return torch.from_numpy(np.asarray(array).astype(np.float64))


def epsilon(dtype):
    return float(ml_dtypes.finfo(numpy_dtype(dtype)).eps)


def assert_close(tensor, expected, dtype, ulps=4, scale=0.0):
    """Each element is the float64 `expected` but for one rounding to `dtype`, and `ulps` of the
    compute type at the size of the element plus `scale`."""
    expected = np.asarray(expected, np.float64)
    assert tensor.shape == expected.shape
    assert tensor.dtype is dtype
    info = ml_dtypes.finfo(numpy_dtype(dtype))
    found = tensor.numpy().astype(np.float64)
    slack = ulps * epsilon(tw.float64 if dtype is tw.float64 else tw.float32)
    with np.errstate(all="ignore"):
        rounded = expected.astype(numpy_dtype(dtype)).astype(np.float64)
        allowed = np.abs(expected) * (epsilon(dtype) / 2 + slack) + slack * np.asarray(scale)
        near = np.abs(found - expected) <= allowed + float(info.smallest_normal)
    right = np.where(np.isfinite(rounded), near, found == rounded) | np.isnan(found) & np.isnan(
        expected
    )
    wrong = np.flatnonzero(~right)
    assert not wrong.size, (
        f"at {wrong[:5]}: {found.flat[wrong[:5]]}, not {expected.flat[wrong[:5]]}"
    )


def assert_same(tensor, expected, layout=None):
    """Shape, dtype and every bit agree, and the padding is zero."""
    is_torch = type(expected).__module__.startswith("torch")
    expected = from_torch(expected) if is_torch else np.asarray(expected)
    assert tensor.shape == expected.shape
    assert tensor.dtype is tilewise_dtype(expected)
    assert layout is None or tensor.layout == layout
    assert tensor.padded_shape == padded_shape(expected.shape, tensor.layout)
    wanted = bits(lay_out(expected, tensor.layout))
    found = np.frombuffer(tensor.tobytes(), wanted.dtype)
    if not np.array_equal(found, wanted):
        np.testing.assert_array_equal(found, wanted)
