import ml_dtypes
import numpy as np
import pytest
import tilewise as tw
from hypothesis import given
from oracle import DTYPES, assert_same, bits, lay_out, make, padded_shape, random_bits
from strategies import layouts, views

RANK_LADDER = [(2,) * n + (3, 30, 30) for n in range(6)]
SHAPES = [
    (),
    (5,),
    (0, 5),
    (5, 0),
    (30, 30),
    (3, 32, 32),
    (4, 8, 32),
    (3, 2, 2, 32, 32),
    (2, 33, 65),
]


@pytest.mark.parametrize("shape", [*SHAPES, RANK_LADDER[-1], (1,) * 29 + (2, 3, 5)])
def test_layouts_are_stored_as_ttnn_stores_them(shape, any_layout):
    array = random_bits(shape, tw.bfloat16)
    converted = tw.asarray(array).to(any_layout)
    assert_same(converted, array, any_layout)
    assert_same(converted.to(tw.ROW_MAJOR), array, tw.ROW_MAJOR)


def test_the_oracle_agrees_with_known_positions():
    tiled = np.frombuffer(tw.arange(2048).reshape(32, 64).to(tw.TILE).tobytes(), np.int64)
    starts = tiled[[0, 15, 16, 256, 512, 768, 1024]]
    assert starts.tolist() == [0, 15, 64, 16, 16 * 64, 16 * 64 + 16, 32]


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_keeps_its_bits(dtype, any_layout):
    array = random_bits((2, 35, 50), dtype)
    assert_same(make(array, tw.TILE).to(any_layout), array, any_layout)


@pytest.mark.parametrize(
    ("shape", "tiled", "row_major"),
    [
        ((), (32, 32), (1,)),
        ((5,), (32, 32), (5,)),
        ((3, 5, 40), (3, 32, 64), (3, 5, 40)),
        ((0, 5), (0, 32), (0, 5)),
    ],
)
def test_padded_shapes(shape, tiled, row_major):
    assert tw.empty(shape, layout=tw.TILE).padded_shape == tiled
    assert tw.empty(shape).padded_shape == row_major


def test_shape_and_padded_shape_are_different_types():
    x = tw.empty(3, 30, 31, layout=tw.TILE)
    assert (x.shape[-1], x.size(-2), x.ndim, x.numel()) == (31, 30, 3, 2790)
    assert isinstance(x.shape, tw.Shape)
    assert isinstance(x.padded_shape, tw.PaddedShape)
    assert not isinstance(x.padded_shape, tw.Shape)


@given(views(), layouts)
def test_any_view_converts_to_any_layout(pair, layout):
    tensor, array = pair
    assert_same(tensor.to(layout), array, layout)
    assert_same(tensor.clone(), array, tensor.layout)
    assert tensor.contiguous().is_contiguous()
    np.testing.assert_array_equal(bits(tensor.numpy()), bits(array))


@pytest.mark.parametrize("shape", [(), (5,), (2, 30, 33)])
def test_pad_value_is_kept_by_copies_and_not_by_views(shape):
    array = np.ones(shape, np.float32)
    x = tw.asarray(array).to(tw.TILE, pad_value=7)
    assert x.tobytes() == x.clone().tobytes() == lay_out(array, tw.TILE, 7).tobytes()
    assert x.to(tw.TILE) is x
    assert x.to(tw.TILE, pad_value=-1).tobytes() == lay_out(array, tw.TILE, -1).tobytes()
    assert_same(x[...], array)


def test_a_slice_does_not_export_its_neighbours():
    array = random_bits((64, 64))
    corner = make(array, tw.TILE)[:30, :40]
    assert corner.is_contiguous()
    assert_same(corner, array[:30, :40])


@pytest.mark.parametrize("shape", [(), (7,), (30, 30), *RANK_LADDER])
def test_ttnn_rank_round_trip(shape):
    array = random_bits(shape, tw.bfloat16)
    padded = tw.asarray(array).pad_to_tile(0)
    assert (padded.shape, padded.layout) == (shape, tw.ROW_MAJOR)
    assert padded.padded_shape == padded_shape(shape, tw.TILE)
    back = padded.to(tw.TILE).to("cpu").to(tw.ROW_MAJOR).unpad_from_tile(shape)
    assert_same(back, array, tw.ROW_MAJOR)


def test_pad_to_tile_gives_its_value_to_bytes_and_tiles():
    array = np.arange(6, dtype=np.int32).reshape(2, 3)
    padded = tw.asarray(array).pad_to_tile(9)
    whole = np.pad(array, ((0, 30), (0, 29)), constant_values=9)
    assert padded.tobytes() == whole.tobytes()
    assert padded.to(tw.TILE).tobytes() == lay_out(array, tw.TILE, 9).tobytes()
    assert_same(padded.unpad_from_tile((1, 5)), whole[:1, :5])
    assert_same(padded.contiguous(), array)


def test_unpad_from_tile_crops_a_whole_tile(layout):
    array = random_bits((3, 32, 64))
    assert_same(make(array, layout).unpad_from_tile((3, 1, 33)), array[:, :1, :33], layout)


def test_rank_5_with_tiles_of_one_row():
    array = np.random.default_rng(0).normal(size=(3, 50, 1, 1, 768)).astype(ml_dtypes.bfloat16)
    assert_same(tw.asarray(array, layout=tw.TILE), array)


def test_shape_arithmetic_at_2_to_the_31():
    x = tw.zeros((), dtype=tw.bfloat16, layout=tw.TILE).expand(2048, 1024, 32, 32)
    assert (x.numel(), x.nbytes) == (2_147_483_648, 4_294_967_296)


def test_a_result_that_would_be_mostly_padding_holds_only_its_elements():
    array = random_bits((50, 1, 70), tw.int32)
    x = make(array).to(tw.TILE)
    result = x + 1
    assert result[1].data_ptr() - result[0].data_ptr() == 70 * 4
    assert_same(result, array + 1, tw.TILE)
    for whole in (x, result.contiguous(), result.clone(), tw.empty_like(x)):
        assert whole.is_contiguous()
        assert whole[1].data_ptr() - whole[0].data_ptr() == 32 * 96 * 4
    assert not result.is_contiguous()
