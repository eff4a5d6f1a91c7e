"""What only a GPU has: transfers, mixed devices, streams, forks, and models that stay on it."""

import copy
import ctypes
import pickle
import sys
from pathlib import Path

import bert_qa
import launch
import numpy as np
import petr
import pytest
import tilewise as tw
import torch
from hypothesis import given
from oracle import assert_close, assert_same, make, normal, random_bits
from strategies import views
from test_examples import SMALL, TEXT, losses, small_bert
from test_processes import run_python

pytestmark = pytest.mark.parametrize("backend", ["cuda"], indirect=True)


def loaded_plugin():
    maps = Path("/proc/self/maps").read_text().split("\n")
    return ctypes.CDLL(next(line[line.find("/") :] for line in maps if "libtilewise_cuda" in line))


PLUGIN = loaded_plugin()
IS_EMULATED = hasattr(PLUGIN, "emulator_downloaded_bytes")


@pytest.fixture(autouse=True)
def on_the_host(backend):
    """As in a user's program, a tensor is on the GPU only if it is sent there."""
    with tw.backend("cpu"):
        yield


@given(views())
def test_any_view_goes_there_and_back(pair):
    x, array = pair
    moved = x.to("cuda")
    assert (moved.device, moved.layout) == (tw.Device("cuda:0"), x.layout)
    assert_same(moved, array)
    assert_same(moved.to("cpu", tw.ROW_MAJOR), array)
    assert_same(tw.empty_like(x).copy_(moved), array)


def test_a_move_keeps_the_pad_value_and_can_convert():
    array = normal((3, 40))
    x = make(array).to(tw.TILE, pad_value=7)
    assert x.to("cuda").tobytes() == x.tobytes()
    assert x.to("cuda", tw.bfloat8_b).tobytes() == x.to(tw.bfloat8_b).tobytes()
    assert "device='cuda:0'" in repr(x.to("cuda"))
    assert x.to("cuda").device == "cuda"


MIXED = {
    "add": lambda x, y: x + y,
    "mul": lambda x, y: tw.mul(x, x, out=y),
    "matmul": lambda x, y: x @ y,
    "cat": lambda x, y: tw.cat([x, y]),
    "layer_norm": lambda x, y: tw.layer_norm(x, 4, y[0]),
    "group_norm": lambda x, y: tw.group_norm(x, 2, None, y[0]),
    "scatter": lambda x, y: x.scatter_(0, tw.zeros(4, 4, dtype=tw.int64), y),
    "embedding": lambda x, y: tw.embedding(tw.zeros(2, dtype=tw.int64).cuda(), x.cpu()),
    "conv2d": lambda x, y: tw.conv2d(x[None, None], y[None, None]),
    "scaled_dot_product_attention": lambda x, y: tw.scaled_dot_product_attention(x, x, y),
}


@pytest.mark.parametrize("op", MIXED)
def test_mixed_devices_are_named_and_nothing_is_written(op):
    for devices in (("cuda", "cpu"), ("cpu", "cuda")):
        x, y = (tw.full((4, 4), 3.0, device=device) for device in devices)
        with pytest.raises(ValueError, match=f"{op}.*one device.*cuda:0"):
            MIXED[op](x, y)
        assert x.tolist() == y.tolist() == [[3] * 4] * 4


def test_pytorchs_spellings():
    x = tw.ones(2).cuda()
    assert (x.is_cuda, x.device.type, x.device.index, tw.cuda.is_available()) == (1, "cuda", 0, 1)
    assert (x.cpu().is_cuda, x.cpu().device.index) == (False, None)
    assert x.to(tw.device("cuda"), non_blocking=True) is x
    assert tw.nn.Linear(2, 3).cuda()(x).shape == (3,)
    tw.cuda.synchronize()


def test_a_row_that_is_too_long_is_refused():
    with pytest.raises(ValueError, match="on a GPU it takes up to 17179869176 elements"):
        tw.ones(1, device="cuda").expand(2**34).sum()


def test_lone_values_and_indices_may_come_from_the_host():
    x = tw.arange(6.0, device="cuda", requires_grad=True)
    scale = tw.asarray(2.0, requires_grad=True)
    y = (scale * x)[[5, 0, 5]]
    y.sum().backward()
    assert (y.device, y.tolist()) == ("cuda", [10, 0, 10])
    assert (x.grad.device, x.grad.tolist()) == ("cuda", [2, 0, 0, 0, 0, 4])
    assert (scale.grad.device, scale.grad.item()) == ("cpu", 10)
    with pytest.raises(IndexError, match="index 6 is out of range"):
        x[tw.asarray([6], device="cuda")]


def test_gradients_cross_devices_and_optimizers_follow_their_parameters():
    ours, twin = (model := tw.nn.Linear(5, 3)), copy.deepcopy(model)
    x = tw.randn(4, 5)
    for model, devices in ((ours, ("cpu", "cuda", "cpu")), (twin, ("cpu",) * 3)):
        optimizer = tw.optim.AdamW(model.parameters(), lr=0.1)
        for device in devices:
            optimizer.zero_grad()
            model.to(device)(x.to(device)).to("cpu").square().sum().backward()
            optimizer.step()
    assert_close(ours.weight, twin.weight.numpy(), tw.float32, 8, 1)


def test_files_and_pickles(tmp_path):
    array = normal((3, 33, 40))
    x = make(array, tw.TILE).to("cuda")
    tw.save(tmp_path / "x.safetensors", {"x": x, "rows": x.to(tw.ROW_MAJOR)})
    for loaded in tw.load(tmp_path / "x.safetensors").values():
        assert_same(loaded, array)
    for dtype in (tw.float32, tw.bfloat4_b):
        tw.save(tmp_path / "x.tensorbin", x.to(dtype))
        assert tw.load(tmp_path / "x.tensorbin").tobytes() == x.to("cpu", dtype).tobytes()
    restored = pickle.loads(pickle.dumps(x))
    assert restored.device == "cuda"
    assert_same(restored, array, tw.TILE)


def test_no_memory_and_no_such_gpu_are_named_and_do_no_harm():
    with pytest.raises(MemoryError, match="cuda:0 cannot give 1099511627776 bytes"):
        tw.empty(2**38, device="cuda")
    with pytest.raises(ValueError, match="there is no 'cuda:99', only cuda:0"):
        tw.Device("cuda:99")
    tw.empty_cache()
    assert (tw.ones(3, device="cuda") + 1).tolist() == [2, 2, 2]


def test_a_forked_child_gets_an_error_and_keeps_the_host():
    printed = run_python("""
import os, tilewise as tw
x = tw.ones(4, device="cuda")
if os.fork() == 0:
    try:
        x + 1
    except RuntimeError as error:
        del x
        print(error, (tw.ones(4) + 1).sum().item(), flush=True)
    os._exit(0)
os.wait()
print(x.sum().item())
""")
    assert "forked process" in printed
    assert printed.split()[-2:] == ["8.0", "4.0"]


class Producer:
    """Another library's array, which notes the stream that it is asked to order."""

    def __init__(self, x):
        self.x, self.__dlpack_device__ = x, x.__dlpack_device__

    def __dlpack__(self, *, stream=None, **options):
        self.stream = stream
        return self.x.__dlpack__(stream=stream, **options)


def test_dlpack_shares_memory_and_names_our_stream():
    x = tw.arange(12.0, device="cuda").reshape(3, 4)
    assert x.__dlpack_device__() == (2, 0)
    shared = tw.from_dlpack(producer := Producer(x.T))
    assert (producer.stream, shared.device, shared.data_ptr()) == (1, "cuda", x.data_ptr())
    shared[0] = -1
    assert x[:, 0].tolist() == [-1] * 3
    np.testing.assert_array_equal(np.from_dlpack(x, device="cpu"), x.numpy())
    with pytest.raises(BufferError, match="without a copy"):
        np.from_dlpack(x, device="cpu", copy=False)
    with pytest.raises(ValueError, match="0 is not a CUDA stream"):
        x.__dlpack__(stream=0)


def run_on_both(run):
    """The results agree, and only a few numbers, such as the range of indices, were read back."""
    expected = run("cpu")
    before = PLUGIN.emulator_downloaded_bytes() if IS_EMULATED else 0
    found = run("cuda")
    assert not IS_EMULATED or PLUGIN.emulator_downloaded_bytes() - before <= 64
    for ours, right in zip(found, expected, strict=True):
        assert ours.device == "cuda"
        assert_close(ours, right.numpy(), tw.float32, 64, 4)


@tw.no_grad()
def test_petr_stays_on_the_gpu():
    tw.manual_seed(0)
    model, inputs = petr.Petr(48, 3, 70, 2, 37).to(tw.TILE), petr.random_inputs((1, 2, 48, 5, 7))
    run_on_both(lambda device: model.to(device)(*(it.to(device) for it in inputs)))


def test_bert_stays_on_the_gpu(tmp_path):
    torch.manual_seed(0)
    folder = small_bert(tmp_path)
    inputs = tw.asarray(torch.randint(600, (2, 20))), (tw.arange(20) < 15).expand(2, -1)
    run_on_both(
        lambda device: bert_qa.DistilBert(folder, device=device)(*(it.to(device) for it in inputs))
    )


def test_gpt2_trains_as_on_the_host(tmp_path):
    (tmp_path / "text").write_text(TEXT, encoding="utf-8")
    arguments = (tmp_path / "text", *SMALL, "--steps", 3, "--batch", 2)
    expected = losses(*arguments)
    assert len(expected) >= 3
    assert losses(*arguments, "--device", "cuda") == pytest.approx(expected, abs=2e-4)


def test_collectives_stage_through_the_host():
    code = """
import tilewise as tw
dist = tw.distributed
x = tw.arange(3.0, device="cuda").to(tw.TILE) + dist.rank()
total, joined = dist.all_reduce(x), dist.all_gather(x[: dist.rank() + 1])
assert total.device == joined.device == "cuda"
print(total.tolist(), joined.tolist(), flush=True)
"""
    output = launch.output(2, sys.executable, "-c", code)
    assert output.count("[1.0, 3.0, 5.0]") == output.count("[0.0, 1.0, 2.0]") == 2


if IS_EMULATED:

    def test_a_consumers_stream_is_made_to_wait():
        x = tw.ones(3, device="cuda")
        for stream, waiting in ((0x5000, 0x5000), (1, 0x5000), (-1, 0x5000), (2, 2)):
            x.__dlpack__(stream=stream)
            assert PLUGIN.emulator_last_waiting_stream() == waiting

    def test_two_gpus():
        array = random_bits((70, 33))
        first = make(array, tw.TILE).to("cuda:0")
        second = first.T.to("cuda:1")
        assert second.T.contiguous().device == "cuda:1"
        assert_same(second.T.contiguous(), array)
        with pytest.raises(ValueError, match="one is on cuda:0 and another on cuda:1"):
            first + second.T
        with tw.backend("cuda:1"):
            assert (tw.ones(2) + 1).device == "cuda:1"

else:

    def test_pytorchs_streams_are_respected():
        with torch.cuda.stream(torch.cuda.Stream()):
            theirs = torch.zeros(2**24, device="cuda")
            torch.cuda._sleep(10**8)
            ours = tw.from_dlpack(theirs.add_(1))
            assert ours.data_ptr() == theirs.data_ptr()
            for _ in range(200):
                ours += 1
            assert torch.from_dlpack(ours).eq(201).all()
