"""A full disk, a kill, a memory cap and Ctrl-C, each in a process of its own."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tilewise as tw
from oracle import cpu_only
from test_processes import run_python

pytestmark = cpu_only

SAVES = {
    "x.safetensors": "tw.save(path, {'x': x})",
    "x.tensorbin": "tw.save(path, x)",
    "converted.tensorbin": "tw._native._convert_to_tensorbin(path, x, tw.bfloat8_b)",
}


@pytest.fixture(params=SAVES)
def old_file(request, tmp_path):
    """A file that must stay as it is, with nothing left beside it."""
    path = tmp_path / request.param
    path.write_bytes(b"old")
    yield path
    assert (os.listdir(tmp_path), path.read_bytes()) == ([path.name], b"old")


def saving(path):
    """Code whose `save()` would write many gigabytes, from a few bytes of memory."""
    return f"""
import tilewise as tw
path, x = {str(path)!r}, tw.ones(1).expand(100, 4096, 4096)
def save():
    {SAVES[path.name]}
"""


def test_a_full_disk_is_an_error(old_file):
    code = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, 3_000_000))
try:
    save()
except OSError as error:
    print(error)
"""
    message = run_python(saving(old_file) + code)
    assert "too large" in message
    assert old_file.name in message


def bytes_written(process):
    lines = Path(f"/proc/{process.pid}/io").read_text().splitlines()
    return int(dict(line.split(": ") for line in lines)["wchar"])


def test_a_kill_in_mid_save_leaves_no_trace(old_file):
    with subprocess.Popen([sys.executable, "-c", saving(old_file) + "save()"]) as process:
        while process.poll() is None and bytes_written(process) < 4_000_000:
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -signal.SIGKILL


CAP = """
import resource
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
def cap(mebibytes):
    resource.setrlimit(resource.RLIMIT_AS, (used + mebibytes * 2**20, resource.RLIM_INFINITY))
"""


@pytest.mark.parametrize("threads", [2, 64])
def test_under_a_memory_cap_a_call_is_right_or_a_memory_error(threads):
    """The cap rises step by step, and the workers start when it first allows."""
    outcomes = run_python(f"""
import tilewise as tw
tw.set_num_threads(1)
x = tw.full((1200, 1200), 2.0)
def gradient():
    leaf = x.detach().requires_grad_()
    return tw.grad([(leaf * leaf).sum()], [leaf])[0]
def fused():
    with tw.fusion():
        result = (x + 1) * x
    return result
jobs = [
    (x.mean, 2), (x.T.clone, 2), (lambda: x @ x[:, :8], 4800), (lambda: x.to(tw.bfloat8_b), 2),
    (gradient, 4), (fused, 6),
]
tw.set_num_threads({threads})
{CAP}
for mebibytes in [0, 1, 3, 6, 12, 20, 40, 100, 170, 240, 410, 800, 8000]:
    cap(mebibytes)
    for job, value in jobs:
        try:
            print("right" if (job() == value).all() else "wrong")
        except MemoryError:
            print("refused")
""").split()
    assert set(outcomes) == {"right", "refused"}
    assert set(outcomes[-6:]) == {"right"}


@pytest.mark.parametrize("mebibytes", [4, 8, 16])
def test_memory_that_runs_out_within_a_header_is_an_error(mebibytes, tmp_path):
    path = tmp_path / "many.safetensors"
    tw.save(path, dict.fromkeys(map(str, range(40_000)), tw.ones(1)))
    outcome = run_python(f"""
import tilewise as tw
{CAP}
cap({mebibytes})
try:
    tw.load({str(path)!r})
except MemoryError:
    print("refused")
""")
    assert outcome == "refused\n"


def test_ctrl_c_is_raised_after_the_op_and_leaves_all_usable():
    run_python("""
import os, signal, threading, tilewise as tw
signal.signal(signal.SIGINT, signal.default_int_handler)
x = tw.ones(1000, 1000, requires_grad=True)
def step():
    with tw.fusion(), tw.backend("cpu"):
        x.grad = None
        (x @ x * 2).sum().backward()
        with tw.no_grad():
            return (x.grad == 4000).all()
for delay in [0.001, 0.01, 0.03, 0.06]:
    try:
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
        while step():
            pass
        raise AssertionError("a wrong gradient")
    except KeyboardInterrupt:
        assert step()
""")


def test_a_size_that_no_machine_has_is_refused_at_once():
    with pytest.raises(MemoryError, match="cannot give"):
        tw.empty(2**60, dtype=tw.uint8)
    with pytest.raises(MemoryError, match="cannot give"):
        tw.ones(1).expand(2**29, 2**29) + 1
