""".tensorbin files. The fixtures were written by ttnn 0.81.1, with `make ttnn-fixtures`."""

import struct
from pathlib import Path

import numpy as np
import pytest
import tilewise as tw
from oracle import assert_same, cpu_only, lay_out, make, normal, numpy_dtype, random_bits
from tensorbin_cases import BLOCK_FLOATS, DTYPES, FIXTURES
from test_block_floats import assert_packed, packed, packed_bytes, quantized

FOLDER = Path(__file__).parents[1] / "fixtures"
each_fixture = pytest.mark.parametrize("case", FIXTURES, ids=lambda case: case.name)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.tensorbin"


def layout_of(case):
    return tw.Tile(*case.tile) if case.tile else tw.ROW_MAJOR


def tensor_of(case):
    return make(case.values()).to(tw.DType[case.dtype], layout_of(case))


def data_of(path):
    content = path.read_bytes()
    return content[8 + struct.unpack_from("<Q", content)[0] :]


@cpu_only
@each_fixture
def test_ttnns_files_load_and_have_our_bytes(case, path):
    fixture = FOLDER / f"{case.name}.tensorbin"
    dtype, layout, loaded = tw.DType[case.dtype], layout_of(case), tw.load(fixture)
    if dtype.is_block_float:
        assert_packed(loaded, case.values(), dtype, layout)
        assert packed_bytes(case.values(), dtype, layout) == data_of(fixture)
    else:
        assert_same(loaded, case.values().astype(numpy_dtype(dtype)), layout)
    for tensor in (tensor_of(case), loaded):
        tw.save(path, tensor)
        assert data_of(path) == data_of(fixture)


@pytest.mark.parametrize("dtype", [tw.DType[name] for name in DTYPES])
def test_round_trips_keep_every_bit(dtype, layout, path):
    for shape in [(), (33,), (0, 4), (2, 1, 3, 17, 35)]:
        array = random_bits(shape, dtype)
        tw.save(path, make(array, layout))
        assert_same(tw.load(path), array, layout)
        assert data_of(path) == lay_out(array, layout).tobytes()


@cpu_only
@pytest.mark.parametrize("dtype", [tw.DType[name] for name in BLOCK_FLOATS])
def test_views_are_written_dense_without_their_neighbours(dtype, any_layout, path):
    array = normal((3, 33, 50))
    for view in (lambda x: x[1:], lambda x: x[0, :20, :40], lambda x: x.mT[::2, 3:]):
        tw.save(path, view(make(array, any_layout)))
        assert_same(tw.load(path), view(array), any_layout)
        if any_layout.is_tiled:
            tw.save(path, view(make(array).to(dtype, any_layout)))
            exact = view(quantized(array, dtype, any_layout))
            assert data_of(path) == packed_bytes(exact, dtype, any_layout)


@cpu_only
@pytest.mark.parametrize("shape", [(2100, 2101), (1, 3, 1201, 1250), (1, 140001)])
def test_large_tensors_are_written_in_parts(shape, path):
    array = normal(shape)
    tw.save(path, make(array, tw.TILE))
    assert data_of(path) == lay_out(array, tw.TILE).tobytes()
    x = make(array).to(tw.bfloat8_b, pad_value=1)
    tw.save(path, x)
    assert data_of(path) == x.tobytes()


def test_pad_values_and_rows_padded_to_a_tile(layout, path):
    for array in (normal((2, 3, 5)), normal((5,))):
        tw.save(path, make(array, layout).pad_to_tile(7))
        rows = np.atleast_2d(array)
        amounts = [(0, 0)] * (rows.ndim - 2) + [(0, 32 - size) for size in rows.shape[-2:]]
        assert data_of(path) == lay_out(np.pad(rows, amounts, constant_values=7), layout).tobytes()
        assert_same(tw.load(path).unpad_from_tile(array.shape), array, layout)
        assert layout.is_tiled or tw.load(path).tobytes() == data_of(path)


def test_writes_reach_neither_the_file_nor_what_was_loaded(path):
    array = normal((5, 40))
    tw.save(path, packed(array, tw.bfloat8_b).requires_grad_())
    first, second = tw.load(path), tw.load(path)
    first[2] = 1
    assert first[2].tolist() == [1] * 40
    assert data_of(path) == packed_bytes(array, tw.bfloat8_b)
    tw.save(path, first)
    assert_packed(second, array, tw.bfloat8_b)


def test_what_ttnn_cannot_hold_is_refused_and_leaves_no_file(path):
    for data, error, message in [
        (tw.ones(2, dtype=tw.float64), TypeError, "TT-NN has no float64"),
        (tw.ones(2, dtype=tw.int64), TypeError, "TT-NN has no int64"),
        ({"x": tw.ones(2)}, TypeError, "holds one tensor"),
        (tw.ones(1).expand(2**32), ValueError, "32 bits"),
    ]:
        with pytest.raises(error, match=message):
            tw.save(path, data)
    assert not list(path.parent.iterdir())
    with pytest.raises(FileNotFoundError):
        tw.load(path)


def test_padding_to_part_of_a_tile_is_refused(path):
    tw.save(path, tw.ones(2, 2, layout=tw.TILE))
    alignment, wider = (np.array([2, 32, width], np.uint32).tobytes() for width in (32, 48))
    path.write_bytes(path.read_bytes().replace(alignment, wider))
    with pytest.raises(ValueError, match=r"padded to \[32, 48\], which is not whole tiles"):
        tw.load(path)


@cpu_only
def test_a_file_that_is_cut_short_says_so(path):
    content = (FOLDER / "bfloat4_b-18x30-32x32-ties.tensorbin").read_bytes()
    for size in range(0, len(content), 3):
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match=r"x\.tensorbin.*(cut short|only \d bytes)"):
            tw.load(path)


@cpu_only
@pytest.mark.parametrize("name", ["bfloat4_b-18x30-32x32-ties", "float32-2x3x5-rows-plain"])
def test_a_damaged_header_gives_an_error_or_a_readable_tensor(name, path):
    fixture = FOLDER / f"{name}.tensorbin"
    content, size = fixture.read_bytes(), len(data_of(fixture))
    errors = []
    for place in range(len(content) - size):
        for byte in (0, 2, 255):
            path.write_bytes(content[:place] + bytes([byte]) + content[place + 1 :])
            try:
                assert len(tw.load(path).tobytes()) <= size
            except ValueError as error:
                errors.append(str(error))
    assert [error for error in errors if "x.tensorbin" not in error] == []
    for cause in ("header is damaged", "dtype number 255", "cut short", "bytes, not"):
        assert any(cause in error for error in errors)
