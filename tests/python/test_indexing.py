import numpy as np
import pytest
import tilewise as tw
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_same, bits, cpu_only, make, random_bits, to_torch
from strategies import dims_of, layouts, slices, small_numbers, views

filled = views(min_rank=1).filter(lambda pair: pair[1].size)
index_dtypes = st.sampled_from([np.int64, np.int32, np.uint8])


def indices(shape, low, high, seed=0):
    return np.asarray(np.random.default_rng(seed).integers(low, high, shape))


def draw_key(data, shape):
    """Slices, integer arrays that broadcast together, and at most one mask."""
    key, dim, masked = [], 0, data.draw(st.booleans())
    common = data.draw(st.sampled_from([(3,), (2, 35), (0,), (4, 1)]))
    while dim < len(shape):
        kind = data.draw(st.sampled_from(["slice", "array", "array", "new"]))
        if kind == "array" and masked and not any(isinstance(item, np.ndarray) for item in key):
            count = data.draw(st.integers(1, len(shape) - dim))
            key.append(indices(shape[dim : dim + count], 0, 2, dim).astype(bool))
            dim += count
        elif kind == "array" and not masked:
            key.append(
                indices(common[-data.draw(st.integers(1, 2)) :], -shape[dim], shape[dim], dim)
            )
            dim += 1
        else:
            key.append(None if kind == "new" and len(key) < 3 else data.draw(slices(shape[dim])))
            dim += key[-1] is not None
    return (*key, ...)


@given(filled, layouts, st.data())
def test_arrays_and_masks_read_and_write_as_numpy_does(pair, layout, data):
    tensor, array = pair
    key = draw_key(data, array.shape)
    ours = tuple(make(item, layout) if isinstance(item, np.ndarray) else item for item in key)
    assert_same(tensor[ours], array[key], tensor.layout)
    source, values = data.draw(views(array[key].shape[-3:], tensor.dtype))
    tensor[ours] = source
    # Of several writes to one place, the last in row-major order wins.
    places = np.arange(array.size).reshape(array.shape)[key]
    expected = array.copy()
    bits(expected).reshape(-1)[places.ravel()] = bits(np.broadcast_to(values, places.shape)).ravel()
    assert_same(tensor, expected)
    tensor[ours] = 1
    expected[key] = 1
    assert_same(tensor, expected)


@pytest.mark.parametrize(
    "key",
    [
        [2, 0],
        (1, slice(None), [0, 3]),
        ([0], ..., [1, 2]),
        True,
        False,
        (slice(None), True),
        [],
        [True, False, True],
        torch.tensor(1),
        torch.tensor([1]),
        torch.tensor(False),
        (..., np.array([[1], [2]]), [0, 1]),
        np.int8(2),
    ],
)
def test_keys_as_pytorch_reads_them(key, layout):
    array = random_bits((3, 4, 5), tw.int32)
    x, peer = make(array, layout), to_torch(array)
    assert_same(x[key], peer[key])
    x[key] = peer[key] = 7
    assert_same(x, peer)


def test_a_write_through_indices_does_not_read_what_it_has_written(layout):
    x = tw.asarray([1, 2, 3, 0], layout=layout)
    x[x] = x
    assert x.tolist() == [0, 1, 2, 3]
    x.index_put_((tw.asarray([0, 0, 3]),), x[1:], accumulate=True)
    assert x.tolist() == [3, 1, 2, 6]


@given(filled, layouts, index_dtypes, st.data())
def test_index_select_and_embedding(pair, layout, index_dtype, data):
    tensor, array = pair
    dim = data.draw(dims_of(array.ndim))
    chosen = indices(
        data.draw(st.integers(0, 300 if array.size < 999 else 40)), 0, array.shape[dim]
    ).astype(index_dtype)
    assert_same(
        tensor.index_select(dim, make(chosen, layout)), array.take(chosen, dim), tensor.layout
    )
    if array.ndim == 2:
        tokens = indices(data.draw(st.sampled_from([(), (5,), (2, 33)])), 0, len(array)).astype(
            index_dtype
        )
        assert_same(tw.embedding(make(tokens, layout), tensor), array[tokens], layout)


@given(
    views(min_rank=1, values=small_numbers).filter(lambda pair: pair[1].size), layouts, st.data()
)
def test_gather_and_scatter(pair, layout, data):
    tensor, array = pair
    dim = data.draw(dims_of(array.ndim))
    shape = [data.draw(st.integers((size + 1) // 2, size)) for size in array.shape]
    shape[dim] = data.draw(st.integers(1, 40))
    chosen = indices(shape, 0, array.shape[dim])
    source, values = data.draw(
        views([size + 1 for size in shape], tensor.dtype, values=small_numbers)
    )
    index, peer_index = make(chosen, layout), torch.from_numpy(chosen)
    x, y = (torch.from_numpy(np.ascontiguousarray(a.astype(np.int64))) for a in (array, values))
    for result, expected in [
        (tensor.gather(dim, index), x.gather(dim, peer_index)),
        (tensor.scatter(dim, index, source), x.scatter(dim, peer_index, y)),
        (tensor.scatter(dim, index, 1), x.scatter(dim, peer_index, 1)),
        (tensor.scatter_add(dim, index, source), x.scatter_add(dim, peer_index, y)),
    ]:
        assert_same(result, expected.numpy().astype(array.dtype), tensor.layout)


@given(views(values=small_numbers))
def test_nonzero(pair):
    tensor, array = pair
    assert_same(tensor.nonzero(), np.argwhere(array.astype(bool)), tensor.layout)


@cpu_only
def test_large_lookups(layout):
    table, tokens = random_bits((1000, 1100)), indices((3, 1500), 0, 1000)
    assert_same(tw.embedding(make(tokens, layout), make(table, layout)), table[tokens])
    cube = random_bits((5, 200, 300))
    assert_same(make(cube, layout)[[4, 0, 4]], cube[[4, 0, 4]])
    assert_same(make(cube, layout)[cube > 0].to(tw.ROW_MAJOR), cube[cube > 0])


@pytest.mark.parametrize("dtype", [tw.bfloat16, tw.float16])
def test_scatter_add_rounds_once(dtype, layout):
    ones = tw.ones(40, 4096, dtype=dtype, layout=layout)
    sums = tw.zeros_like(ones[:, :2]).scatter_add(1, ones.long(), ones)
    assert sums.tolist() == [[0, 4096]] * 40


@pytest.mark.parametrize("dtype", [tw.bfloat16, tw.float16])
def test_halves_that_meet_in_one_place_do_not_stall(dtype, layout):
    x = tw.ones((3, 40), dtype=dtype, layout=layout)
    x.index_put_([tw.ones(4095, dtype=tw.int64)], tw.ones(40, dtype=dtype), accumulate=True)
    assert x.float().tolist() == [[1] * 40, [4096] * 40, [1] * 40]


@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.parametrize("shape", [(2, 70, 101), (2, 3, 1100), (3, 64, 96)])
def test_the_last_write_wins_across_tiles(shape, dim, layout):
    values = random_bits(shape, tw.int32)
    index = np.random.default_rng(0).integers(0, shape[dim], shape)
    places = list(np.indices(shape))
    places[dim] = index
    expected, sums = np.zeros_like(values), np.zeros_like(values)
    expected[tuple(places)] = values
    np.add.at(sums, tuple(places), values)
    x, i, zeros = (make(it, layout) for it in (values, index, np.zeros_like(values)))
    assert_same(x.gather(dim, i), values[tuple(places)])
    assert_same(zeros.scatter(dim, i, x), expected)
    assert_same(zeros.scatter_add(dim, i, x), sums)
