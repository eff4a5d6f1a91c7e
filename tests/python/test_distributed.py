"""Jobs of several processes on this machine. distributed_checks.py has most of what they check."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import launch
import pytest
import tilewise as tw
import torch
from oracle import cpu_only

pytestmark = cpu_only

ROOT = Path(__file__).parents[2]
CHECKS = [sys.executable, Path(__file__).with_name("distributed_checks.py")]
GPT = [ROOT / "build/dev/examples/gpt2/gpt2", ROOT / "LICENSE", "--sample", 0]
# Four processes get 2, 2, 1 and 0 of the 5 sequences.
GPT += ["--layers", 2, "--width", 160, "--length", 20, "--batch", 5]


def python(code):
    return sys.executable, "-c", "import sys, tilewise as tw\ndist = tw.distributed\n" + code


def assert_passed(output, processes):
    assert sorted(output.splitlines()) == [
        f"process {rank} of {processes} passed" for rank in range(processes)
    ]


@pytest.mark.parametrize(
    ("processes", "transport"), [*((n, "shared memory") for n in (None, 2, 3, 4)), (3, "tcp")]
)
def test_collectives_sharded_tensors_and_gradients(processes, transport, tmp_path):
    assert_passed(launch.output(processes, *CHECKS, tmp_path, transport=transport), processes or 1)


def test_messages_over_2_gib(tmp_path):
    assert_passed(launch.output(2, *CHECKS, tmp_path, "messages_over_2_gib"), 2)


def test_the_cpp_api():
    tests = ROOT / "build/dev/tests/cpp/tilewise_tests"
    output = launch.output(3, tests, "--gtest_filter=Distributed.*", "--gtest_color=no")
    assert len(re.findall(r"PASSED +\] [1-9]", output)) == 3


def test_shards_are_pytorchs_chunks():
    for size in range(20):
        for owners in range(1, 10):
            chunks = [len(it) for it in torch.empty(size).chunk(owners)]
            assert tw.distributed.shard_sizes(size, owners) == (
                *chunks,
                *[0] * (owners - len(chunks)),
            )
    with pytest.raises(ValueError, match="no shard 0 of 0"):
        tw.distributed.shard_sizes(3, 0)


LOADS_MPI = "print('libmpi' in open('/proc/self/maps').read())"


def test_mpi_is_loaded_only_when_it_is_asked_for_under_a_launcher():
    assert launch.output(None, *python(f"dist.barrier(); {LOADS_MPI}")).split() == ["False"]
    job = python(f"from tilewise import ttnn; {LOADS_MPI}; dist.init(); {LOADS_MPI}")
    assert launch.output(1, *job).split() == ["False", "True"]


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("dist.init()", ""),
        ("", ""),
        ("import mpi4py; mpi4py.rc.thread_level = 'single'", "MPI.Finalize()"),
    ],
    ids=["tilewise first", "mpi4py first", "one thread and finalized by hand"],
)
def test_beside_mpi4py(start, end):
    code = f"""{start}
from mpi4py import MPI
comm = MPI.COMM_WORLD
assert (dist.rank(), dist.world_size()) == (comm.rank, 2)
# It would catch a message of Tilewise's, if that were on this communicator.
pending = comm.irecv()
weights = [tw.ones(3, requires_grad=True) for _ in range(3)]
dist.DataParallel(weights, 1).backward(tw.cat(weights).sum() * comm.rank)
assert [it.grad.tolist() for it in weights] == [[0.5] * 3] * 3
comm.send(comm.rank, 1 - comm.rank)
assert pending.wait() == 1 - comm.rank
{end}
sys.stdout.write("done ")"""
    assert launch.output(2, *python(code)).split() == ["done"] * 2


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import time\nassert dist.rank() == 0, 'only here'\ntime.sleep(1000)", "only here"),
        ("if dist.rank() == 0: dist.barrier()", "barrier: process 1 has ended without calling it"),
        (
            "from mpi4py import MPI\nif dist.rank() == 1: sys.exit(3)\ndist.all_reduce(tw.ones(3))",
            "all_reduce: process 1 has ended",
        ),
    ],
    ids=["exception", "return", "exit beside mpi4py"],
)
def test_a_process_that_stops_ends_the_job(code, message):
    job = launch.run(2, *python(code))
    assert job.returncode == 1
    assert message in job.stderr


def losses(processes, *options):
    output = launch.output(processes, *GPT, *options)
    return [float(it) for it in re.findall(r"loss (\S+)", output)]


@pytest.mark.parametrize("processes", [2, 3, 4])
def test_gpt_trains_as_on_one_process(processes):
    expected = losses(None, "--steps", 10)
    assert len(expected) == 10
    assert losses(processes, "--steps", 10) == pytest.approx(expected, abs=1e-4, rel=0)


def test_gpt_resumes_on_other_processes_after_one_is_killed(tmp_path):
    saving = ["--checkpoint", tmp_path / "run.safetensors", "--save-every", 1]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    noting_pid = ["sh", "-c", f'echo $$ > {tmp_path}/pid$OMPI_COMM_WORLD_RANK; exec "$@"', "sh"]
    command = launch.command(2, *noting_pid, *GPT, *saving, "--steps", 10**6)
    with subprocess.Popen(command, text=True, **pipes) as job:
        for _ in range(3):
            job.stdout.readline()
        # Process 0, which has printed a step and goes on to save it.
        os.kill(int((tmp_path / "pid0").read_text()), signal.SIGKILL)
        assert re.search(r"process rank 0 .* exited on signal 9", job.communicate()[1])
    assert job.returncode != 0
    steps = tw.load(saving[1])["steps_done"].item() + 5
    expected = losses(None, "--steps", steps)[-5:]
    assert losses(3, *saving, "--steps", steps) == pytest.approx(expected, abs=1e-4, rel=0)


def test_gpt_with_dropout_resumes_bit_for_bit_on_as_many_processes(tmp_path):
    whole, resumed = tmp_path / "whole.safetensors", tmp_path / "resumed.safetensors"
    for path, steps in [(whole, 6), (resumed, 3), (resumed, 6)]:
        losses(2, "--bfloat16", "--dropout", 0.1, "--checkpoint", path, "--steps", steps)
    assert resumed.read_bytes() == whole.read_bytes()
