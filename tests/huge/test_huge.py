"""More than 2^32 elements, and files at their limits. `make test-huge` needs 10 GB of memory."""

import struct

import numpy as np
import pytest
import tilewise as tw

ROWS, COLUMNS = 65_600, 65_537
# The last rows start beyond element 2^32, and one in the middle holds element 2^31.
SAMPLE = [0, 32_767, 32_768, 65_535, 65_536, ROWS - 1]
DOWN = (np.arange(ROWS) % 101).astype(np.uint8)
ACROSS = (np.arange(COLUMNS) % 127).astype(np.uint8)
PEAK = 255


def rows_of(tensor):
    return np.stack([tensor[row].numpy() for row in SAMPLE])


def expected_rows():
    rows = DOWN[SAMPLE, None] + ACROSS
    rows[-1, -2] = PEAK
    return rows


def expected_sum():
    plain = int(DOWN.sum()) * COLUMNS + int(ACROSS.sum()) * ROWS
    return plain + PEAK - int(DOWN[-1] + ACROSS[-2])


def assert_whole(tensor):
    assert np.array_equal(rows_of(tensor), expected_rows())
    assert tensor.sum().item() == expected_sum()


@pytest.fixture(scope="module", params=[tw.ROW_MAJOR, tw.TILE], ids=repr)
def x(request):
    made = tw.empty(ROWS, COLUMNS, dtype=tw.uint8, layout=request.param)
    tw.add(tw.asarray(DOWN)[:, None], tw.asarray(ACROSS), out=made)
    made[-1, -2] = PEAK
    assert made.numel() > 2**32
    return made


def test_reductions(x):
    assert_whole(x)
    assert x.argmax().item() == ROWS * COLUMNS - 2
    assert x.amax(0)[-2].item() == PEAK
    assert np.array_equal(x.sum(1).numpy()[SAMPLE], expected_rows().sum(1))


def test_moves(x):
    assert_whole(x.to(tw.ROW_MAJOR if x.layout.is_tiled else tw.TILE))
    assert_whole(x.T.contiguous().T)
    assert_whole(tw.cat([x[:, :77], x[:, 77:]], 1))
    assert_whole(x.flip(0)[::-1])


def test_elementwise_ops(x):
    assert np.array_equal(rows_of(x * 3), expected_rows() * 3)
    assert (x == PEAK).nonzero().tolist() == [[ROWS - 1, COLUMNS - 2]]


def test_lookups(x):
    assert np.array_equal(x[tw.tensor(SAMPLE)].numpy(), expected_rows())
    assert x.gather(0, tw.full((1, COLUMNS), ROWS - 1))[0, -2].item() == PEAK


@pytest.mark.parametrize("name", ["x.safetensors", "x.tensorbin"])
def test_files(x, name, tmp_path):
    path = tmp_path / name
    is_named = name == "x.safetensors"
    tw.save(path, {"x": x} if is_named else x)
    loaded = tw.load(path)
    path.unlink()
    assert_whole(loaded["x"] if is_named else loaded)


def test_one_dim_that_is_as_long():
    line = tw.ones(2**32 + 5, dtype=tw.uint8)
    line[tw.tensor([2**32 + 1])] = 7
    assert (line.sum().item(), line.argmax().item()) == (2**32 + 11, 2**32 + 1)
    assert line.cumsum(0, dtype=tw.uint8)[-5:].tolist() == [1, 8, 9, 10, 11]
    assert line.roll(4)[:2].tolist() == [7, 1]


def test_a_million_tensors_fit_a_file_and_no_more(tmp_path):
    path = tmp_path / "many.safetensors"
    tensors = dict.fromkeys(map(str, range(10**6)), tw.ones(1))
    tw.save(path, tensors, {"a": "b"})
    assert tw.load(path).keys() == tensors.keys()
    with pytest.raises(ValueError, match="1000001 tensors are above the limit"):
        tw.save(path, {**tensors, "more": tw.ones(1)})
    header = ("{" + ",".join(f'"{name}":0' for name in range(10**6 + 1)) + "}").encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header)
    with pytest.raises(ValueError, match="more tensors than the limit"):
        tw.load(path)
