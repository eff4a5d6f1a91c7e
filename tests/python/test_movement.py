import numpy as np
import pytest
import tilewise as tw
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_same, make, random_bits, to_torch
from strategies import dims_of, dtypes, layouts, shapes, sizes, slices, views


@given(shapes(min_rank=1, volume=4000), dtypes, st.data())
def test_cat(shape, dtype, data):
    dim = data.draw(dims_of(len(shape)))
    pairs = []
    for size in data.draw(st.lists(sizes, min_size=1, max_size=4)):
        piece = list(shape)
        piece[dim] = min(size, 40 if shape[dim] > 5 else 6)
        pairs.append(data.draw(views(piece, dtype)))
    tensors, arrays = zip(*pairs, strict=True)
    assert_same(tw.cat(tensors, dim), np.concatenate(arrays, dim), tensors[0].layout)


@given(shapes(volume=4000), dtypes, st.data())
def test_stack(shape, dtype, data):
    dim = data.draw(dims_of(len(shape) + 1))
    pairs = data.draw(st.lists(views(shape, dtype), min_size=1, max_size=4))
    tensors, arrays = zip(*pairs, strict=True)
    assert_same(tw.stack(tensors, dim), np.stack(arrays, dim), tensors[0].layout)


def test_cat_of_many_tensors(layout):
    arrays = [random_bits((70, i % 3), seed=i) for i in range(300)]
    assert_same(tw.cat([make(array, layout) for array in arrays], 1), np.concatenate(arrays, 1))


def test_cat_promotes_and_skips_placeholders(layout):
    arrays = [np.zeros(0, np.int8), np.ones((2, 3), np.int32), np.full((1, 3), 0.5, np.float16)]
    result = tw.cat([make(array, layout) for array in arrays])
    assert_same(result, torch.cat([to_torch(array) for array in arrays]), layout)


def test_unaligned_cat_drops_the_inner_padding(layout):
    pieces = [
        tw.full((1, 1, 6400, width), value, dtype=tw.bfloat16).to(layout, pad_value=np.nan)
        for width, value in [(4, 1), (80, 2), (1, 3)]
    ]
    assert tw.cat(pieces, 3).tolist() == [[[[1] * 4 + [2] * 80 + [3]] * 6400]]


@given(views(dtype=tw.int32), st.data())
def test_constant_pad(pair, data):
    tensor, array = pair
    amounts = []
    for size in array.shape[::-1][: data.draw(st.integers(0, 3))]:
        amounts += [data.draw(st.integers(-(size // 2), 19)) for _ in range(2)]
    expected = torch.nn.functional.pad(to_torch(array), amounts, value=-7)
    assert_same(tw.pad(tensor, amounts, value=-7), expected, tensor.layout)


@pytest.mark.parametrize(
    ("mode", "numpy_mode"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")]
)
@given(pair=views(min_rank=1), data=st.data())
def test_pad_from_the_edges(mode, numpy_mode, pair, data):
    tensor, array = pair
    widths = [
        [data.draw(st.integers(0, min(max(n - 1, 0), 18))) for _ in "ab"] for n in array.shape
    ]
    padded = tw.pad(tensor, [amount for pair in widths[::-1] for amount in pair], mode)
    assert_same(padded, np.pad(array, widths, numpy_mode), tensor.layout)


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
def test_pad_from_the_edges_while_cropping(mode, layout):
    array = np.arange(120, dtype=np.float32).reshape(2, 6, 10)
    expected = torch.nn.functional.pad(to_torch(array), (-2, 3, 4, -1), mode)
    assert_same(tw.pad(make(array, layout), (-2, 3, 4, -1), mode), expected)


@given(views(min_rank=1), st.data())
def test_flip_and_roll(pair, data):
    tensor, array = pair
    dims = data.draw(st.lists(st.integers(0, array.ndim - 1), min_size=1, max_size=3))
    shifts = [data.draw(st.integers(-200, 200)) for _ in dims]
    assert_same(tensor.flip(list(set(dims))), np.flip(array, list(set(dims))), tensor.layout)
    assert_same(tensor.roll(shifts, dims), np.roll(array, shifts, dims), tensor.layout)
    assert_same(tensor.roll(shifts[0]), np.roll(array, shifts[0]), tensor.layout)


@given(shapes(max_rank=3, volume=1500), st.data())
def test_repeat(shape, data):
    tensor, array = data.draw(views(shape))
    counts = [
        data.draw(st.integers(0, 3)) for _ in range(len(shape) + data.draw(st.integers(0, 1)))
    ]
    if counts:
        counts[-1] = data.draw(st.integers(1, 35))
    assert_same(tensor.repeat(*counts), np.tile(array, counts), tensor.layout)


@given(shapes(min_rank=1, volume=1500), st.data())
def test_repeat_interleave(shape, data):
    tensor, array = data.draw(views(shape))
    dim = data.draw(st.one_of(st.none(), dims_of(array.ndim)))
    count = data.draw(st.sampled_from([0, 1, 2, 3, 4, 7, 32, 35]))
    assert_same(tensor.repeat_interleave(count, dim), np.repeat(array, count, dim), tensor.layout)
    counts = np.arange(array.size if dim is None else shape[dim]) * count % 5
    repeated = tensor.repeat_interleave(tw.asarray(counts), dim)
    assert_same(repeated, np.repeat(array, counts, dim), tensor.layout)


def test_rank_0_moves(layout):
    x = tw.asarray(3, layout=layout)
    for result in [x.flip(()), x.flip(0), x.roll(1), x.repeat(), tw.pad(x, ()), x.reshape(())]:
        assert_same(result, np.int64(3), layout)


def test_rank_32_moves(layout):
    array = random_bits((2,) * 5 + (1,) * 24 + (3, 2, 5))
    x = make(array, layout)
    assert_same(x.T.contiguous(), array.T)
    assert_same(x.repeat((2,) + (1,) * 30 + (3,)), np.tile(array, (2,) + (1,) * 30 + (3,)))
    assert_same(x.roll([1] * 32, range(32)), np.roll(array, 1, range(32)))


def test_assignment_broadcasts_and_casts(layout):
    array = np.zeros((3, 40, 40), np.float32)
    x = make(array, layout)
    for key, value in [
        (np.s_[0], 1.5),
        (np.s_[:, ::-3, 5], np.arange(14)),
        (np.s_[..., None, 33:35], [7, 8]),
        (np.s_[2, 3, 4], np.float16(2)),
        (np.s_[1, :2], np.ones((1, 1, 40), bool)),
    ]:
        x[key] = value
        array[key] = value
    assert_same(x, array)


@given(layouts, st.data())
def test_an_overlapping_write_acts_as_if_the_source_were_copied_first(layout, data):
    array = random_bits((70, 70))
    x = make(array, layout)
    key = data.draw(slices(70)), data.draw(slices(70))
    height, width = array[key].shape
    x[key] = x.T[:height, 70 - width :]
    array[key] = array.T[:height, 70 - width :].copy()
    assert_same(x, array)


@pytest.mark.host_only
def test_overlap_is_seen_through_separate_borrows():
    array = np.arange(100_000, dtype=np.int32)
    tw.asarray(array[1:]).copy_(tw.asarray(array[:-1]))
    np.testing.assert_array_equal(array[1:], np.arange(99_999))


def test_calls_that_change_nothing_return_the_tensor_itself(layout):
    x = tw.zeros(3, 5, layout=layout)
    assert x.contiguous() is x.to(layout, tw.float32, x.device) is x.float() is x.fill_(2) is x
    assert x.copy_(x) is x
    assert x.clone().data_ptr() != x.data_ptr()
