"""That the torch backend runs ATen, and when it does not. The other files check its results."""

import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import tilewise as tw
import torch
from oracle import assert_close, assert_same, make, normal, numpy_dtype, wide
from test_processes import run_python
from torch.utils._python_dispatch import TorchDispatchMode

pytestmark = pytest.mark.parametrize("backend", ["torch"], indirect=True)


@contextmanager
def aten_calls():
    """Counts the operators that this thread hands to ATen's dispatcher."""
    calls = Counter()
    with torch.autograd.profiler.profile(use_kineto=False) as profile:
        yield calls
    events = profile.function_events
    calls.update(it.name.removeprefix("aten::") for it in events if it.cpu_parent is None)


def assert_as_on_cpu(call, x):
    result = call(x)
    with tw.backend("cpu"):
        expected = call(x)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    tolerance = 2e-2 if result.dtype.itemsize == 2 else 1e-5
    np.testing.assert_allclose(result.double(), expected.double(), tolerance, tolerance)


def sample(dtype=tw.float32):
    array = normal((2, 6, 64), deviation=2)
    return make(array > 0 if dtype is tw.bool else array.astype(numpy_dtype(dtype)))


ANY_DTYPE = {
    "narrow": lambda x: x.narrow(1, 2, 3),
    "permute": lambda x: x.permute(2, 0, 1),
    "chunk": lambda x: x.chunk(4, 1)[2],
    "cat": lambda x: tw.cat([x, x[:, :2]], 1),
    "mul": lambda x: x * x[0],
    "lt": lambda x: x < x[:, :1],
    "where": lambda x: tw.where(x[0].bool(), x, x[1]),
    "sum": lambda x: x.sum((1, 2)),
    "amax": lambda x: x.amax(1),
    "min": lambda x: x.argmin(-1),
    "prod": lambda x: x.prod(0),
}
NUMBERS = {
    "neg": lambda x: -x,
    "relu": lambda x: x.relu(),
    "mm": lambda x: x[..., :6] @ x[0],
    "bmm": lambda x: x[..., :6] @ x,
    "linear": lambda x: tw.linear(x, x[0], x[1, :, 0]),
}
FLOATS = {
    "subtract": lambda x: x + 1,
    "tanh": lambda x: x.tanh(),
    "mean": lambda x: x.mean(),
    "var": lambda x: x.var(1),
    "native_layer_norm": lambda x: tw.layer_norm(x, 64, x[0, 0], x[0, 1]),
    "rms_norm": lambda x: tw.rms_norm(x, 64, x[0, 0]),
    "native_group_norm": lambda x: tw.group_norm(x, 3),
}
WIDE_FLOATS = {
    "_softmax": lambda x: x.softmax(1),
    "_log_softmax": lambda x: x.log_softmax(-1),
    "cumsum": lambda x: x.cumsum(1),
}
BITS = {"bitwise_xor": lambda x: x ^ x[0], "bitwise_not": lambda x: ~x}
FLOAT32 = ANY_DTYPE | NUMBERS | FLOATS | WIDE_FLOATS
TAKEN = {
    tw.float32: FLOAT32,
    tw.float64: FLOAT32,
    tw.bfloat16: ANY_DTYPE | NUMBERS | FLOATS,
    tw.int8: ANY_DTYPE | NUMBERS | BITS,
    tw.int64: ANY_DTYPE | NUMBERS | BITS,
    tw.bool: ANY_DTYPE | BITS,
}


@pytest.mark.parametrize("dtype", TAKEN)
def test_aten_runs_what_it_has(dtype):
    x = sample(dtype)
    for operator, call in TAKEN[dtype].items():
        with aten_calls() as calls:
            call(x)
        assert calls[operator] == 1
        assert_as_on_cpu(call, x)


def misaligned(x):
    memory = np.zeros(x.nbytes + 1, np.uint8)[1:]
    memory[:] = np.frombuffer(x.tobytes(), np.uint8)
    return tw.frombuffer(memory, x.shape, x.dtype)


OUT_OF_REACH = {
    "tiles": lambda x: x.repeat(1, 2, 1).to(tw.TILE),
    "block floats": lambda x: x.repeat(1, 2, 1).to(tw.bfloat8_b),
    "a negative stride": lambda x: x[..., ::-1],
    "misaligned": misaligned,
    "uint64": lambda x: x.abs().to(tw.uint64),
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("change", OUT_OF_REACH.values(), ids=OUT_OF_REACH)
def test_what_aten_cannot_view_is_declined(change):
    x = change(sample())
    with aten_calls() as calls:
        x.narrow(1, 2, 3), x.chunk(2, 1), tw.cat([x, x]), x * x, x.sum(-1), x @ x.mT
    assert not calls


@pytest.mark.parametrize(
    ("operator", "call"),
    [
        ("sqrt", lambda x: x.sqrt()),
        ("gelu", tw.gelu),
        ("_softmax", lambda x: x.bfloat16().softmax(-1)),
        ("_softmax", lambda x: x[0].repeat(700, 1).softmax(0)),
        ("mm", lambda x: tw.dot(*[x.flatten().repeat(9)] * 2)),
        ("sum", lambda x: x.sum((0, 2))),
    ],
)
def test_what_aten_rounds_worse_is_declined(operator, call):
    x = sample()
    with aten_calls() as calls:
        call(x)
    assert operator not in calls


class Spy(TorchDispatchMode):
    """Notes where the tensors that reach ATen's kernels lie, or raises `error`."""

    def __init__(self, error=None):
        super().__init__()
        self.error = error
        self.addresses = set()

    def __torch_dispatch__(self, operator, types, args, kwargs):
        if self.error:
            raise self.error
        tensors = torch.utils._pytree.tree_leaves([args, kwargs])
        self.addresses |= {it.data_ptr() for it in tensors if isinstance(it, torch.Tensor)}
        return operator(*args, **kwargs)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x * x,
        lambda x: x.exp(),
        lambda x: tw.cat([x, x]),
        lambda x: x.sum(1),
        lambda x: x @ x.mT,
    ],
)
def test_aten_reads_and_writes_our_memory(call):
    x = sample()[:, 1:, ::2]
    with Spy() as spy:
        result = call(x)
    assert spy.addresses == {x.data_ptr(), result.data_ptr()}


def test_views_share_memory_and_history():
    leaf = tw.ones(4, 6, requires_grad=True)
    x = leaf * 1
    x.permute(1, 0).narrow(0, 1, 4).chunk(2, 1)[1].mul_(3)
    x.sum().backward()
    expected = np.ones((4, 6), "f4")
    expected[2:, 1:5] = 3
    assert_same(x, expected)
    assert_same(leaf.grad, expected)


def test_any_byte_but_0_is_true():
    x, y = (tw.frombuffer(np.uint8(row * 50), (200,), tw.bool) for row in ([2, 0, 1, 128], [1] * 4))
    for result in (x & y, x == y, ~~x, tw.where(x, y, ~y), tw.stack([x, y]).all(0)):
        assert_same(result.int(), np.int32([1, 0, 1, 1] * 50))
    assert (x.sum().item(), x.argmax().item(), x[::4].all().item()) == (150, 0, True)


def test_the_backward_pass_runs_on_aten():
    arrays = normal((5, 40)), normal((40, 3), seed=1)
    x, w = (make(array).requires_grad_() for array in arrays)
    loss = (x @ w).sin().sum()
    with aten_calls() as calls:
        loss.backward()
    assert (calls["mm"], calls["cos"]) == (2, 1)
    slope = (wide(arrays[0]) @ wide(arrays[1])).cos()
    assert_close(w.grad, wide(arrays[0]).T @ slope, tw.float32, 16, scale=10)


def test_fused_work_runs_on_aten_when_it_is_read(layout):
    x = tw.randn(8, 40, layout=layout)
    eager = (tw.layer_norm(x, 40).tanh() * x.exp()).mT.narrow(0, 3, 9)
    with tw.fusion():
        with aten_calls() as put_off:
            fused = (tw.layer_norm(x, 40).tanh() * x.exp()).mT.narrow(0, 3, 9)
        with aten_calls() as run:
            assert fused.tobytes() == eager.tobytes()
    assert set(put_off) <= {"permute", "narrow"}
    assert (run["tanh"], run["exp"], run["mul"]) == (1, 1, 1)


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


SETTINGS = {
    "default dtype": lambda: default_dtype(torch.float64),
    "default device": lambda: torch.device("meta"),
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
}


@pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)
@pytest.mark.parametrize("dtype", [tw.float32, tw.bfloat16])
def test_pytorchs_settings_change_no_result(setting, dtype):
    x, ops = sample(dtype), TAKEN[dtype]
    expected = [call(x).tobytes() for call in ops.values()]
    with setting(), aten_calls() as calls:
        assert [call(x).tobytes() for call in ops.values()] == expected
    assert set(calls) == set(ops)


def test_an_error_in_aten_is_raised():
    x = sample()
    with Spy(KeyError()), pytest.raises(RuntimeError, match="torch: ATen failed"):
        x.exp()
    assert_as_on_cpu(tw.exp, x)


def test_aten_running_out_of_memory_is_a_memory_error():
    message = run_python("""
import resource, tilewise as tw
with tw.backend("torch"):
    x = tw.empty(2**28)
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**29, -1))
    try:
        x += 1
    except MemoryError as error:
        print(error)
""")
    assert "allocate 1073741824 bytes" in message


def test_threads_of_ours_beside_pytorchs():
    stop = threading.Event()

    def train():
        weight = torch.ones(300, 300, requires_grad=True)
        while not stop.is_set():
            (weight @ weight).sum().backward()
            assert weight.grad.eq(600).all()
            weight.grad = None

    def work(seed):
        array = normal((300 + seed, 700), seed=seed)
        with tw.backend("torch"), Spy() as spy:
            for _ in range(3):
                x = make(array)
                result = (x * x).sum(1)
                assert result.data_ptr() in spy.addresses
                assert_close(result, wide(array).square().sum(1), tw.float32)

    with ThreadPoolExecutor(5) as pool:
        training = pool.submit(train)
        try:
            list(pool.map(work, range(8)))
        finally:
            stop.set()
        training.result()


@pytest.mark.parametrize(
    "call", [tw.exp, tw.sum, lambda x: x @ x, lambda x: tw.layer_norm(x, 600)], ids=range(4)
)
def test_long_calls_release_the_gil(call):
    x = tw.randn(600, 600)
    gate = threading.Lock()
    gate.acquire()
    other = threading.Thread(target=gate.acquire)
    # With so long an interval, the other thread runs only if this one lets it.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        gate.release()
        for _ in range(2000):
            if not other.is_alive():
                break
            call(x)
        has_run = not other.is_alive()
    finally:
        sys.setswitchinterval(interval)
    assert has_run


def test_torch_is_imported_only_when_chosen_and_a_fork_does_not_hang():
    run_python("""
import os, signal, sys, tilewise as tw
x = tw.ones(1000, 1000)
assert "torch" in tw.backends() and tw.backends(reasons=True)["torch"] is None
assert "torch" not in sys.modules and "libtorch" not in open("/proc/self/maps").read()
with tw.backend("torch"):
    assert (x * x).sum().item() == 1e6
    if (pid := os.fork()) == 0:
        signal.alarm(20)
        os._exit((x * x).sum().item() != 1e6)
assert "torch" in sys.modules and os.waitpid(pid, 0)[1] == 0
""")


def test_an_old_libtorch_is_refused_with_the_reason(tmp_path, monkeypatch):
    source = 'extern "C" unsigned long aoti_torch_abi_version() { return 0x0209000000000000; }'
    build = ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "libtorch_cpu.so"]
    subprocess.run(build, input=source, text=True, check=True)
    (tmp_path / "torch.py").touch()
    for path in ("PYTHONPATH", "LD_LIBRARY_PATH"):
        monkeypatch.setenv(path, str(tmp_path))
    reason = run_python("import torch, tilewise as tw; print(tw.backends(reasons=True)['torch'])")
    assert "must be 2.13 or newer, not 2.9" in reason


def test_a_child_that_is_the_first_to_choose_it_does_not_hang():
    run_python("""
import os, signal, torch, tilewise as tw
torch.set_num_threads(2)
torch.ones(2**22).exp()
if (pid := os.fork()) == 0:
    signal.alarm(20)
    with tw.backend("torch"):
        os._exit(tw.zeros(2**22).exp().sum().item() != 2**22)
assert os.waitpid(pid, 0)[1] == 0
""")
