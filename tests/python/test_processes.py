"""Threads, forks and memory."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tilewise as tw
from oracle import assert_same, cpu_only, make, random_bits


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_calls_from_several_threads(backend):
    def work(seed):
        array = random_bits((300 + seed, 500), seed=seed)
        with tw.backend(backend):
            for _ in range(4):
                assert_same(make(array).to(tw.TILE).T.contiguous(), array.T)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(12)))


def test_a_backend_is_chosen_for_one_thread_and_one_block(backend):
    with tw.backend("reference"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(tw.active_backend).result() == "cpu"
        assert tw.active_backend() == "reference"
    assert tw.active_backend() == backend


@cpu_only
def test_forks_while_other_threads_work():
    run_python("""
import os, signal, threading, numpy as np, tilewise as tw
array = np.arange(1_000_000, dtype=np.float64)
def convert():
    return np.array_equal(tw.asarray(array).float().numpy(), array)
def churn():
    while not stop:
        convert()
stop = False
thread = threading.Thread(target=churn)
assert convert()
thread.start()
codes = []
for _ in range(30):
    if (pid := os.fork()) == 0:
        signal.alarm(20)
        os._exit(0 if convert() else 1)
    codes.append(os.waitpid(pid, 0)[1])
stop = True
assert codes == [0] * 30, codes
""")


@cpu_only
@pytest.mark.parametrize(
    "move",
    [
        "x.T.contiguous()",
        "x[3:, 5:].to(tw.bfloat16)",
        "tw.cat([x[:, 1:], x[:, :9]], 1)",
        "x.reshape(4001, -1)",
        "x.exp()",
        "x[1:] + x[:-1]",
        "x.var(0)",
        "x.norm(3, 1)",
        "x.softmax(0)",
        "x.cumsum(0)",
        "tw.layer_norm(x, x.shape)",
        "tw.group_norm(x[None], 40)",
        "tw.scaled_dot_product_attention(*[x[:, :32]] * 3)",
        "tw.cross_entropy(x, tw.arange(4000))",
    ],
)
def test_an_op_needs_only_its_output(move):
    extra = run_python(f"""
import tilewise as tw
def peak():
    status = dict(line.split()[:2] for line in open("/proc/self/status") if "kB" in line)
    return 1024 * (int(status["VmHWM:"]) - int(status["RssFile:"]))  # Without the pages of code.
tw.set_num_threads(2)
x = tw.ones(4000, 4001, layout=tw.TILE)
before = peak()
print(-({move}).nbytes + peak() - before)
""")
    assert int(extra) < 2 * 2**20


@cpu_only
def test_import_needs_only_numpy():
    run_python("import sys, tilewise; assert not {'torch', 'ml_dtypes'} & set(sys.modules)")


def test_freed_buffers_are_reused():
    address = tw.empty(3_000_000, device="cpu").data_ptr()
    assert tw.empty(3_000_000, device="cpu").data_ptr() == address
    tw.empty_cache()
    assert np.all(tw.ones(3_000_000).numpy() == 1)


def test_scopes_may_close_in_any_order(backend):
    first, second = tw.backend("reference"), tw.backend("reference")
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert tw.active_backend() == backend


@cpu_only
def test_exit_while_a_daemon_thread_is_in_a_long_call():
    run_python("""
import threading, time, tilewise as tw
def work(x=tw.ones(1000, 1000)):
    while True:
        x.T.clone()
threading.Thread(target=work, daemon=True).start()
time.sleep(0.1)
""")
