"""safetensors, beside the package of that name."""

import json
import os
import resource
import signal
import struct

import numpy as np
import pytest
import safetensors
import safetensors.torch
import tilewise as tw
from oracle import DTYPES, assert_same, cpu_only, from_torch, make, random_bits, to_torch

pytestmark = cpu_only

SHAPES = [(), (0, 3), (5,), (3, 33, 17)]
ARRAYS = {
    f"{dtype.name} é/{shape}": random_bits(shape, dtype) for dtype in DTYPES for shape in SHAPES
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights.safetensors"


def test_the_package_reads_ours(path, layout):
    tensors = {name: make(array.T, layout).T for name, array in ARRAYS.items()}
    tw.save(path, {**tensors, "large": tw.arange(700_000, layout=layout)}, {"step": '7"\n'})
    found = safetensors.torch.load_file(path)
    assert found.pop("large").tolist() == list(range(700_000))
    assert {name: from_torch(it).tobytes() for name, it in found.items()} == {
        name: array.tobytes() for name, array in ARRAYS.items()
    }
    assert safetensors.safe_open(path, "pt").metadata() == {"step": '7"\n'}


def test_we_read_the_packages(path):
    safetensors.torch.save_file({n: to_torch(a) for n, a in ARRAYS.items()}, path, {"format": "pt"})
    found = tw.load(str(path))
    assert found.keys() == ARRAYS.keys()
    for name, array in ARRAYS.items():
        assert_same(found[name], array, tw.ROW_MAJOR)
    assert tw.load_metadata(path) == {"format": "pt"}


def test_loaded_tensors_and_the_file_do_not_change_each_other(path):
    tw.save(path, {"x": np.arange(5000.0)})
    path.chmod(0o640)
    link = path.with_name("link")
    link.symlink_to(path)
    written, untouched = tw.load(path)["x"].add_(1), tw.load(path)["x"]
    tw.save(link, {"x": written[:3], "empty": tw.zeros(0)})
    assert untouched.tolist() == list(range(5000))
    assert tw.load(path)["x"].tolist() == [1, 2, 3]
    assert (path.stat().st_mode & 0o777, link.is_symlink()) == (0o640, True)


def test_a_save_that_fails_leaves_the_old_file_alone(path):
    tw.save(path, {"x": tw.ones(2)})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            tw.save(path, {"x": tw.zeros(10_000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert os.listdir(path.parent) == [path.name]
    assert tw.load(path)["x"].tolist() == [1, 1]


def file_of(header, data=bytes(8)):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(dtype="F32", shape=(2,), offsets=(0, 8)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "only 0 bytes"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (b"PK\3\4" + b"x" * 20, "zip file"),
        (b"x" * 20, "above the limit"),
        (file_of({"x": entry()})[:20], "cut short: its header"),
        (file_of({"x": entry()})[:-1], "cut short: 'x' ends at byte 8"),
        (file_of("{nope"), "not JSON"),
        (file_of("[]"), "not a JSON object"),
        (file_of("[" * 100_000), "nested"),
        (file_of('{"x": 1, "x": 2}'), "'x' twice"),
        (file_of({"x": 3}), "'x' has no shape"),
        (file_of({"x": entry(shape=[-2])}), "'x' has no shape"),
        (file_of({"x": entry(shape=[[], 2])}), "'x' has no shape"),
        (file_of({"x": entry(shape={"a": 2})}), "'x' has no shape"),
        (file_of({"x": entry(offsets=[0, "1", 8])}), "'x' has no data_offsets"),
        (file_of({"x": entry(["F32"])}), "'x' has no dtype"),
        (file_of({"x": [entry()]}), "'x' has no shape"),
        (file_of({"__metadata__": ["a"]}), "metadata"),
        (file_of({"x": entry(shape=[2**40] * 2)}), "64"),
        (file_of({"x": entry(shape=[1] * 33)}), "rank 33"),
        (file_of({"x": entry("F8_E4M3")}), "dtype F8_E4M3"),
        (file_of({"x": entry(offsets=[0, 4])}), "takes 8 bytes"),
        (file_of({"x": entry(), "y": entry()}), "overlap"),
        (file_of({"x": entry(shape=[1], offsets=[4, 8])}), "gap"),
        (file_of({"x": entry()}, bytes(9)), "1 bytes after"),
        (file_of({"__metadata__": {"a": 1}}), "metadata"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_names_the_cause(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"weights.safetensors as safetensors: .*{cause}"):
        tw.load(path)


def test_other_fields_and_null_metadata_are_passed_over(path):
    extra = {"more": {"shape": [7], "dtype": "I8"}, "notes": [1, "a", None]}
    path.write_bytes(file_of({"__metadata__": None, "x": entry() | extra}))
    assert_same(tw.load(path)["x"], np.zeros(2, np.float32))


def test_bad_paths_and_arguments(path):
    with pytest.raises(FileNotFoundError, match=r"weights\.safetensors"):
        tw.load(path)
    with pytest.raises(FileNotFoundError):
        tw.save(path / "below.safetensors", {})
    with pytest.raises(IsADirectoryError):
        tw.load(path.parent)
    with pytest.raises(TypeError, match="'x' is a dict"):
        tw.save(path, {"x": {}})
    with pytest.raises(TypeError, match="the path comes first"):
        tw.save({"x": tw.ones(1)}, path)
    with pytest.raises(ValueError, match="__metadata__"):
        tw.save(path, {"__metadata__": tw.ones(1)})
    assert not path.exists()
