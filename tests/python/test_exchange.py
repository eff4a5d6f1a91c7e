import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
import tilewise as tw
import torch
from hypothesis import given
from oracle import DTYPES, assert_same, bits, from_torch, make, random_bits, to_torch
from strategies import views


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.host_only
def test_numpy_is_shared_both_ways(dtype):
    array = random_bits((6, 7, 8), dtype)[::-1, 1::2].transpose(2, 0, 1)
    x = tw.asarray(array)
    assert_same(x, array)
    for back in (x.numpy(), np.asarray(x)):
        assert (back.ctypes.data, back.strides, back.dtype) == (
            array.ctypes.data,
            array.strides,
            array.dtype,
        )
    assert not np.shares_memory(np.array(x), array)
    assert not np.shares_memory(tw.tensor(array).numpy(), array)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.host_only
def test_torch_is_shared_both_ways(dtype):
    source = to_torch(random_bits((6, 7), dtype)).T[1:]
    for x in (tw.asarray(source), tw.from_dlpack(source), tw.from_dlpack(source.__dlpack__())):
        assert_same(x, source)
        back = torch.from_dlpack(x)
        assert (back.data_ptr(), back.stride(), back.dtype) == (
            source.data_ptr(),
            source.stride(),
            source.dtype,
        )


@given(views())
@pytest.mark.host_only
def test_any_view_reaches_torch(pair):
    tensor, array = pair
    np.testing.assert_array_equal(bits(from_torch(torch.from_dlpack(tensor))), bits(array))


def test_torch_tensors_with_pending_state():
    assert tw.asarray(torch.ones(2, requires_grad=True)).tolist() == [1, 1]
    assert tw.asarray(torch.tensor([2j]).conj().imag).tolist() == [-2]


@pytest.mark.host_only
def test_a_copy_can_be_demanded_or_refused():
    plain, tiled = tw.ones(2, 3), tw.ones(2, 3, layout=tw.TILE)
    assert np.from_dlpack(plain, copy=True).ctypes.data != plain.data_ptr()
    with pytest.raises(BufferError, match="without a copy"):
        np.from_dlpack(tiled, copy=False)
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(tiled, copy=False)


@pytest.mark.host_only
def test_memory_lives_as_long_as_its_last_user():
    array = np.arange(100_000)
    alive = weakref.ref(array)
    exported = torch.from_dlpack(tw.asarray(array)[5:])
    del array
    gc.collect()
    assert alive() is not None
    assert exported[0] == 5
    del exported
    gc.collect()
    assert alive() is None


@pytest.mark.host_only
def test_read_only_memory_stays_read_only():
    array = np.arange(6.0)
    array.flags.writeable = False
    x = tw.asarray(array)
    assert x.data_ptr() == array.ctypes.data
    assert not x.numpy().flags.writeable
    assert not np.from_dlpack(x).flags.writeable
    assert np.from_dlpack(x, copy=False).ctypes.data == x.data_ptr()
    for exported in (x, x.__dlpack__(), x.__dlpack__(max_version=(0, 8))):
        torch.from_dlpack(exported).zero_()
    assert array.tolist() == list(range(6))


def test_arrays_that_cannot_be_borrowed_are_copied():
    records = np.array([(1, 2.5), (3, 4.5)], dtype=[("a", "u1"), ("b", "f4")])
    assert tw.asarray(records["b"]).tolist() == [2.5, 4.5]
    assert tw.asarray(np.array([1, 258], ">i4")).tolist() == [1, 258]


@pytest.mark.parametrize(
    ("obj", "expected"),
    [
        (1.5, np.float32(1.5)),
        (True, np.True_),
        ([[1, 2], [3, 4]], np.array([[1, 2], [3, 4]])),
        ([1, 2.5], np.float32([1, 2.5])),
        ([], np.float32([])),
        ([[], []], np.float32([[], []])),
        (range(3), np.arange(3)),
        ([2**64 - 1, 1], np.uint64([2**64 - 1, 1])),
        ([1e30, 10**30], np.float32([1e30, 1e30])),
        (np.float64(2), np.float64(2)),
        ([np.float64([1, 2])], np.float64([[1, 2]])),
    ],
)
def test_python_values(obj, expected, layout):
    assert_same(tw.asarray(obj, layout=layout), expected, layout)


def test_unsigned_values_do_not_wrap(layout):
    for values, dtype in [([0, 2147483648, 4294967295], tw.uint32), ([40000], tw.uint16)]:
        x = tw.asarray(values, dtype, layout)
        assert x.tolist() == x.numpy().tolist() == [item.item() for item in x] == values


def test_python_protocols():
    x = tw.asarray([[1.5, 0], [2, 3]], tw.bfloat16, tw.TILE)
    assert (len(x), float(x[0, 0]), int(x[0, 0]), bool(x[0, 1])) == (2, 1.5, 1, False)
    assert f"{x[0, 0]:.2f}" == "1.50"
    assert "abc"[tw.asarray(1)] == "b"
    assert x.device == tw.default_device()
    assert x.to("cpu").device == tw.Device("cpu") == "cpu"
    assert {tw.Tile(32, 32): 1}[x.layout] == 1


@given(views())
def test_pickles_keep_everything(pair):
    tensor, array = pair
    for restored in (pickle.loads(pickle.dumps(tensor)), copy.deepcopy(tensor)):
        assert_same(restored, array, tensor.layout)
        restored.zero_()
    assert_same(tensor, array)


def test_pickles_keep_the_padding():
    x = make(random_bits((3, 5)))
    for padded in (x.pad_to_tile(2), x.to(tw.TILE, pad_value=2)):
        assert pickle.loads(pickle.dumps(padded)).tobytes() == padded.tobytes()


def test_a_stored_pickle_opens():
    stored = (
        b"ctilewise._pickling\nrestore_tensor\n(C\x04\x01\x00\x02\x00(I2\nt"
        b"ctilewise._pickling\nrestore_dtype\n(Vint16\ntR"
        b"ctilewise._pickling\nrestore_layout\n(I16\nI32\nI01\ntRI0\nI00\ntR."
    )
    assert_same(pickle.loads(stored), np.int16([1, 2]), tw.Tile(16, 32, transpose=True))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.host_only
def test_memory_at_any_alignment_is_borrowed(dtype, layout):
    # Checkpoints whose header has an odd length are mapped like this.
    array = random_bits((70, 50), dtype)
    mapped = torch.frombuffer(
        bytearray(b"odd" + array.tobytes()), dtype=to_torch(array).dtype, offset=3
    )
    for source in (mapped, np.frombuffer(b"odd" + array.tobytes(), array.dtype, offset=3)):
        x = tw.asarray(source).view(70, 50)
        assert x.data_ptr() % 2 == 1
        assert_same(x.T.to(layout).contiguous(), array.T)
