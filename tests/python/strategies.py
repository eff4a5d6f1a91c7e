import math

import numpy as np
import tilewise as tw
from hypothesis import strategies as st
from oracle import DTYPES, FLOATS, LAYOUTS, make, normal, numpy_dtype, random_bits

sizes = st.one_of(
    st.integers(1, 5),
    st.sampled_from([15, 16, 17, 31, 32, 33, 48, 63, 64, 65]),
    st.integers(0, 100),
)
layouts = st.one_of(st.just(tw.TILE), st.just(tw.ROW_MAJOR), st.sampled_from(LAYOUTS))
floats = st.sampled_from([tw.float32, tw.bfloat16, *FLOATS])
dtypes = st.sampled_from(DTYPES)


@st.composite
def shapes(draw, min_rank=0, max_rank=5, volume=12_000):
    shape = []
    for _ in range(draw(st.integers(min_rank, max_rank))):
        # Tiles pad the last two dims, so the outer ones stay small.
        room = volume // math.prod(
            max(size, 8) if i < 2 else size or 1 for i, size in enumerate(shape)
        )
        shape.append(min(draw(sizes), max(room, 1)))
    return tuple(reversed(shape))


@st.composite
def slices(draw, size):
    bound = st.one_of(st.none(), st.integers(-size - 2, size + 2))
    step = draw(st.sampled_from([None, None, None, -1, 2, 3, 4, -2, -3, 5, 16, 17, 32, -33]))
    return slice(draw(bound), draw(bound), step)


@st.composite
def views(draw, shape=None, dtype=None, min_rank=0, values=random_bits):
    """A tensor and its values: dense, or a permuted, offset and stepped part of a larger one."""
    shape = draw(shapes(min_rank)) if shape is None else shape
    dtype = draw(dtypes) if dtype is None else dtype
    order = list(range(len(shape)))
    keys = [slice(None)] * len(shape)
    whole = list(shape)
    if draw(st.booleans()):
        order = draw(st.permutations(order))
    for dim in draw(st.sets(st.sampled_from(order), max_size=2)) if order else ():
        start, step = draw(st.integers(0, 34)), draw(st.sampled_from([1, 1, 1, -1, 2, 3]))
        whole[dim] = start + shape[dim] * abs(step)
        keys[dim] = slice(start, None, step) if step > 0 else slice(-1 - start, None, step)
    array = values([whole[dim] for dim in order], dtype, draw(st.integers(0, 9)))
    back = [order.index(dim) for dim in range(len(shape))]
    key = (*keys, ...)
    padding = draw(st.sampled_from([None, 6e4])) if dtype.is_floating_point else None
    return make(array, draw(layouts), padding).permute(back)[key], array.transpose(back)[key]


def dims_of(rank):
    return st.integers(-rank, rank - 1)


def small_numbers(shape, dtype, seed):
    """Whole numbers with many ties, whose sums are exact in any order."""
    values = np.random.default_rng(seed).integers(-3 if dtype.is_signed else 0, 4, shape)
    return np.asarray(values).astype(numpy_dtype(dtype))


@st.composite
def float_views(draw, shape=None, dtype=None, min_rank=0):
    return draw(views(shape, dtype or draw(floats), min_rank, normal))


@st.composite
def broadcast_from(draw, shape):
    kept = shape[draw(st.integers(0, len(shape))) if draw(st.booleans()) else 0 :]
    return tuple(size if draw(st.integers(0, 3)) else 1 for size in kept)
