import math

import numpy as np
import pytest
import tilewise as tw
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_same, make, random_bits, to_torch
from strategies import dims_of, dtypes, layouts, shapes, slices, views


def draw_key(data, shape):
    key = [
        data.draw(st.one_of(slices(size), dims_of(size)) if size else slices(size))
        for size in shape
    ]
    first = data.draw(st.integers(0, len(key)))
    key[first : data.draw(st.integers(first, len(key)))] = [...]
    if data.draw(st.booleans()):
        key.insert(data.draw(st.integers(0, len(key))), None)
    return tuple(key)


def draw_view(data, tensor, array):
    """One more view of both."""
    kind = data.draw(st.sampled_from(["index", "permute", "narrow", "squeeze", "unsqueeze"]))
    if kind == "index":
        key = draw_key(data, array.shape)
        return tensor[key], array[key]
    if kind == "permute":
        dims = data.draw(st.permutations(range(array.ndim)))
        return tensor.permute(dims), array.transpose(dims)
    if kind == "narrow" and array.ndim:
        dim = data.draw(dims_of(array.ndim))
        start = data.draw(st.integers(0, array.shape[dim] // 2))
        length = array.shape[dim] - start - data.draw(st.integers(0, array.shape[dim] // 3))
        key = (slice(None),) * (dim % array.ndim) + (slice(start, start + length),)
        return tensor.narrow(dim, start, length), array[key]
    if kind == "squeeze":
        return tensor.squeeze(), array.squeeze()
    dim = data.draw(dims_of(array.ndim + 1))
    return tensor.unsqueeze(dim), np.expand_dims(array, dim)


@given(shapes(), dtypes, layouts, st.data())
def test_chains_of_views_read_and_write_as_numpy_does(shape, dtype, layout, data):
    whole = random_bits(shape, dtype)
    base = make(whole, layout)
    tensor, array = base, whole
    for _ in range(data.draw(st.integers(1, 4))):
        tensor, array = draw_view(data, tensor, array)
        assert_same(tensor, array, layout)
    source, values = data.draw(views(array.shape, dtype)) if array.ndim < 6 else (tensor, array)
    tensor.copy_(source)
    array[...] = values
    assert_same(base, whole)


def draw_factors(data, volume):
    shape = []
    while volume > 1 and len(shape) < 4:
        shape.append(
            data.draw(
                st.sampled_from(
                    (np.flatnonzero(volume % np.arange(1, volume + 1) == 0) + 1).tolist()
                )
            )
        )
        volume //= shape[-1]
    return data.draw(st.permutations([*shape, volume]))


@given(views(), st.data())
def test_reshape_then_view_again(pair, data):
    tensor, array = pair
    for _ in range(2):
        shape = draw_factors(data, array.size)
        tensor, array = tensor.reshape(shape), array.reshape(shape)
        assert_same(tensor, array, pair[0].layout)
        tensor, array = draw_view(data, tensor, array)
        assert_same(tensor.clone(), array)


@given(st.sampled_from([(64, 96), (2, 32, 64), (4, 16, 128), (3, 8, 32)]), layouts, st.data())
def test_reshapes_of_whole_tiles(shape, layout, data):
    array = random_bits(shape)
    tensor = make(array, layout)
    for _ in range(3):
        dims = data.draw(st.permutations(range(array.ndim)))
        shape = draw_factors(data, array.size)
        tensor, array = tensor.permute(dims).reshape(shape), array.transpose(dims).reshape(shape)
        assert_same(tensor, array)
    key = draw_key(data, array.shape)
    assert_same(tensor[key].clone(), array[key])


@given(views())
@pytest.mark.host_only
def test_row_major_view_works_exactly_where_numpy_needs_no_copy(pair):
    array = pair[1]
    try:
        flat = array.reshape(array.size, copy=False)
    except ValueError:
        with pytest.raises(ValueError, match="use reshape"):
            tw.asarray(array).view(array.size)
    else:
        assert_same(tw.asarray(array).view(array.size), flat)


@pytest.mark.parametrize(
    ("shape", "viewed"),
    [
        ((2, 197, 768), (2, 197, 12, 64)),
        ((4, 64, 50), (256, 50)),
        ((6, 5, 7), (2, 3, 5, 1, 7)),
        ((64, 64), (8, 8, 16, 4)),
    ],
)
def test_tiles_split_and_merge_without_a_copy(shape, viewed):
    array = random_bits(shape)
    tensor = make(array, tw.TILE)
    assert tensor.view(viewed).data_ptr() == tensor.reshape(viewed).data_ptr() == tensor.data_ptr()
    assert_same(tensor.view(viewed), array.reshape(viewed))
    assert_same(tensor.view(viewed).view(shape), array)


CALLS = {
    "transpose": lambda x: x.transpose(-1, 0),
    "movedim": lambda x: x.movedim(0, -1),
    "movedim several": lambda x: x.movedim((0, 3), (2, 1)),
    "flatten": lambda x: x.flatten(),
    "flatten some": lambda x: x.flatten(1, -2),
    "unflatten": lambda x: x.unflatten(-1, (5, -1)),
    "squeeze": lambda x: x.squeeze(1),
    "squeeze nothing": lambda x: x.squeeze(0),
    "squeeze several": lambda x: x.squeeze((0, 1)),
    "expand": lambda x: x.expand(2, -1, 4, 33, -1),
    "expand a tiled dim": lambda x: x[..., :1].expand(3, 1, 33, 70),
    "narrow from the end": lambda x: x.narrow(-1, -7, 5),
    "narrow to nothing": lambda x: x.narrow(2, 33, 0),
    "select": lambda x: x.select(-2, -1),
    "mT": lambda x: x.mT,
    "t": lambda x: x[0, 0].t(),
    "reshape": lambda x: x.reshape(-1, 11),
    "rank 0": lambda x: x[0, 0, 0, 0].transpose(0, -1).squeeze(0).flatten(),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_views_agree_with_pytorch(call, layout):
    array = random_bits((3, 1, 33, 40))
    assert_same(call(make(array, layout)), call(to_torch(array)), layout)


@given(views(min_rank=1), st.data())
def test_pieces_agree_with_pytorch(pair, data):
    tensor, array = pair
    dim = data.draw(dims_of(array.ndim))
    extent = array.shape[dim]
    cuts = sorted(data.draw(st.lists(st.integers(0, extent), max_size=4)))
    sections = np.diff([0, *cuts, extent]).tolist()
    count = data.draw(st.integers(1, extent + 2))
    for op, args in [("split", [count]), ("split", [sections]), ("chunk", [count]), ("unbind", [])]:
        pieces = getattr(tw, op)(tensor, *args, dim)
        expected = getattr(torch, op)(to_torch(array), *args, dim)
        assert isinstance(pieces, tuple)
        for piece, wanted in zip(pieces, expected, strict=True):
            assert_same(piece, wanted, tensor.layout)


@pytest.mark.parametrize(
    ("size", "chunks", "widths"),
    [
        (11, 6, [2] * 5 + [1]),
        (6, 7, [1] * 6),
        (6, 4, [2] * 3),
        (5, 4, [2, 2, 1]),
        (0, 3, [0] * 3),
        (10, 3, [4, 4, 2]),
        (4, 3, [2, 2]),
    ],
)
def test_chunk_does_not_insist_on_its_count(size, chunks, widths, layout):
    array = random_bits((2, size), tw.bfloat16)
    pieces = make(array, layout).chunk(chunks, -1)
    assert [piece.shape[-1] for piece in pieces] == widths
    assert_same(tw.cat(pieces, -1), array)


def test_question_answering_logits_split_in_two(layout):
    array = random_bits((1, 256, 2), tw.bfloat16)
    start, end = make(array, layout).split(1, dim=-1)
    assert_same(start.contiguous(), array[..., :1], layout)
    assert_same(end.contiguous(), array[..., 1:], layout)


@pytest.mark.parametrize(
    ("shape", "dims"),
    [
        ((1, 3, 16, 16, 16, 16), (0, 2, 4, 3, 5, 1)),
        ((1, 6, 256, 20, 50), (1, 3, 4, 0, 2)),
        ((1, 6, 256, 20, 50), (3, 0, 4, 1, 2)),
    ],
)
def test_model_permutes(shape, dims, layout):
    array = random_bits(shape, tw.bfloat16)
    dense = make(array, layout).permute(dims).contiguous().to(tw.ROW_MAJOR)
    assert_same(dense, array.transpose(dims))


def test_slices_with_unaligned_starts():
    assert tw.asarray([[10, 20, 30]], tw.bfloat16)[0:1, 1:2].tolist() == [[20]]
    counted = tw.arange(2800.0).reshape(40, 70).to(tw.TILE)
    assert counted[31:34, 33:35].tolist() == [[2203, 2204], [2273, 2274], [2343, 2344]]


def test_tiled_reshape_moves_the_elements():
    x = tw.arange(16, dtype=tw.int32).reshape(4, 4).to(tw.TILE)
    assert x.reshape(2, 8).to(tw.ROW_MAJOR).tolist() == [list(range(8)), list(range(8, 16))]


@pytest.mark.parametrize("shape", [(3, 50, 300), (2, 35, 33, 130), (5, 3, 24, 400), (9, 48, 200)])
def test_ragged_matrices_are_joined_and_parted(shape, layout):
    array = random_bits(shape)
    for key in (np.s_[...], np.s_[..., 1:, ::-1, 3:]):
        stack, values = make(array, layout)[key], array[key]
        for rows in ((-1, values.shape[-1]), (*values.shape[:-3], -1, values.shape[-1])):
            joined = values.reshape(rows)
            assert_same(stack.reshape(rows), joined, layout)
            upside_down = make(joined[..., ::-1, :].copy(), layout)[..., ::-1, :]
            for source in (make(joined, layout), upside_down):
                assert_same(source.reshape(values.shape), values, layout)


def test_extreme_slices(layout):
    array = random_bits((40, 40))
    big = 2**63 - 1
    for key in [np.s_[::big], np.s_[:: -big - 1], np.s_[-(2**70) : 2**70], np.s_[big:, ::-big]]:
        assert_same(make(array, layout)[key], array[key])


def test_views_of_a_huge_tensor_take_no_time(layout):
    huge = tw.zeros(1, 40, 40, layout=layout).expand(2**40, 40, 40)
    piece = huge.permute(2, 0, 1)[3::2, 5:].chunk(3, 1)[1]
    assert piece.shape == (19, math.ceil((2**40 - 5) / 3), 40)


@pytest.mark.parametrize("start", range(7))
def test_a_write_to_a_view_whose_last_element_is_not_its_highest(start):
    array = np.arange(160).reshape(16, 10) ** 2
    x, expected = make(array, tw.TILE).T.flatten(), array.T.flatten()
    x[start : start + 154].sub_(x[3:157])
    expected[start : start + 154] -= expected[3:157].copy()
    assert_same(x, expected)
