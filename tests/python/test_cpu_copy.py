"""Each of the cpu backend's copy kernels and schedules, on each instruction set."""

import itertools

import numpy as np
import pytest
import tilewise as tw
from oracle import WIDTHS, assert_same, bits, cpu_only, make, random_bits, to_torch, torch_dtype

pytestmark = cpu_only
LENGTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 130]


def assert_copies(source):
    """Copies into the middle of a larger array, whose other elements must stay as they are."""
    frame = np.full(source.size + 128, 0x5A, bits(source).dtype)
    expected = frame.copy()
    expected[63:-65] = bits(source).ravel()
    tw.asarray(frame[63:-65].view(source.dtype).reshape(source.shape)).copy_(tw.asarray(source))
    np.testing.assert_array_equal(frame, expected)


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.usefixtures("instruction_set")
def test_kernels_at_every_edge(dtype):
    for width in LENGTHS:
        for height in LENGTHS:
            array = random_bits((2, height, width), dtype)
            assert_copies(array.transpose(0, 2, 1))
            assert_copies(array.transpose(2, 0, 1)[::-1])
            assert_copies(array.transpose(1, 0, 2))
        row = random_bits((3, 4 * width + 1), dtype)
        for step in (-1, 2, 3, 4, 5):
            assert_copies(row[:, ::step])
        assert_copies(np.broadcast_to(row[:, :1], (3, width)))


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.usefixtures("instruction_set")
def test_a_few_columns_of_narrow_matrices(dtype):
    for columns, src_width, dst_width in itertools.combinations_with_replacement(range(1, 8), 3):
        for widths in [(src_width, dst_width), (dst_width, src_width), (dst_width, columns)]:
            src, dst = (random_bits((301, width), dtype, seed) for seed, width in enumerate(widths))
            expected = dst.copy()
            expected[:, -columns:] = src[:, -columns:]
            tw.asarray(dst)[:, -columns:] = tw.asarray(src)[:, -columns:]
            np.testing.assert_array_equal(bits(dst), bits(expected))


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.usefixtures("instruction_set")
def test_random_permutes_of_many_chunks(dtype):
    rng = np.random.default_rng(1)
    for _ in range(25):
        rank = rng.integers(2, 8)
        shape = np.maximum(1, 200_000 ** rng.dirichlet(np.ones(rank))).astype(int)
        array = random_bits(shape, dtype).transpose(rng.permutation(rank))
        assert_copies(array[..., rng.integers(2) :])


# Each moves more than 32 MiB, and so uses streaming stores.
LARGE = {
    "transpose": ((2051, 2070), lambda x: x.T),
    "reversed dims": ((15, 33, 70, 129), lambda x: x.T),
    "short runs": ((300, 310, 47), lambda x: x.T.mT.T),
    "long runs": ((70, 61, 1001), lambda x: x.T.mT.T),
    "offset": ((2, 1500, 1500), lambda x: x[:, 5:, 37:]),
    "stepped": ((2100, 4100), lambda x: x[::-1, 1::2]),
}


@pytest.mark.parametrize(("shape", "view"), LARGE.values(), ids=LARGE)
def test_large_copies(shape, view, layout, set_threads):
    array = random_bits(shape)
    tensor = view(make(array, layout))
    for threads, name in zip([5, 1, 2], tw.instruction_sets() * 3, strict=False):
        set_threads(threads)
        tw.set_instruction_set(name)
        for target in (tw.ROW_MAJOR, tw.TILE):
            dense = tw.zeros(tensor.shape, dtype=tensor.dtype, layout=target).copy_(tensor)
            assert np.array_equal(bits(dense.numpy()), bits(view(array)))
    tw.set_instruction_set(tw.instruction_sets()[0])


@pytest.mark.parametrize("to", [tw.bfloat16, tw.float64, tw.int16])
def test_large_casts(to, layout):
    array = np.random.default_rng(0).normal(0, 99, (2503, 2301)).astype(np.float32)
    expected = to_torch(array).to(torch_dtype(to))
    assert_same(tw.asarray(array).to(to, layout), expected)
    assert_same(make(array, layout).T.to(to, tw.ROW_MAJOR), expected.T)


@pytest.mark.parametrize("dtype", WIDTHS)
def test_four_ragged_tiled_dims(dtype):
    array = random_bits((35, 37, 41, 43), dtype)
    moved = make(array, tw.TILE)[1:, :, 3:].permute(2, 3, 0, 1).contiguous()
    assert_same(moved, array[1:, :, 3:].transpose(2, 3, 0, 1))


@pytest.mark.parametrize("dim", [0, 1])
def test_large_cat(dim, layout):
    arrays = [random_bits((n, 2001) if dim == 0 else (2001, n), seed=n) for n in (1, 700, 37, 1500)]
    assert_same(tw.cat([make(array, layout) for array in arrays], dim), np.concatenate(arrays, dim))


def test_reshape_and_roll_of_many_slabs():
    array = random_bits((7, 330, 210))
    x = make(array, tw.TILE)
    for shape in [(630, 770), (3, 161_700), (2310, 210)]:
        assert_same(x.reshape(shape), array.reshape(shape))
    assert_same(x.roll(123_457), np.roll(array, 123_457))


def test_a_plan_is_not_reused_for_another_origin_or_dtype():
    array = random_bits((80, 80), tw.int32)
    x = make(array, tw.TILE)
    for start in range(40):
        part = np.s_[start : start + 40, 39 - start : 79 - start]
        assert_same(x[part].clone(), array[part])
        assert_same(x[part].float(), array[part].astype(np.float32))


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize("block", [(2, 2), (3, 3), (2, 5), (4, 4), (7, 1), (2, 3, 2)])
@pytest.mark.usefixtures("instruction_set")
def test_many_small_blocks_are_rearranged(block, dtype):
    array = random_bits((203, *block), dtype)
    x, dims = make(array), (0, *range(len(block), 0, -1))
    assert_same(x.permute(dims).contiguous(), array.transpose(dims))
    assert_same(x[:, ::-1].contiguous(), array[:, ::-1])
    assert_same(x[:, 1:, ::-1].mT.contiguous(), array[:, 1:, ::-1].swapaxes(-1, -2))
    wider = tw.zeros((203, 2, *array.transpose(dims).shape[1:]), dtype=dtype)
    wider[:, 1] = x.permute(dims)
    expected = array.transpose(dims)
    assert_same(wider, np.stack([np.zeros_like(expected), expected], 1))
