"""Times `all_reduce`, resharding and data-parallel training on two processes of one thread each."""

import argparse
import functools
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tilewise as tw
from tilewise import distributed as dist
from timing import compare

ROOT = Path(__file__).parents[1]
MPIEXEC = "mpiexec --allow-run-as-root --bind-to core --mca pml ob1 --mca oob_tcp_if_include lo"
TRANSPORTS = {
    "shm": "--mca btl self,vader",
    "tcp": "--mca btl self,tcp --mca btl_tcp_if_include lo",
}
GPT = [str(ROOT / "build/dev/examples/gpt2/gpt2"), str(ROOT / "LICENSE"), "--sample", "0"]
# The whole shape, the dim that it is sharded on, a permutation, and the dim to shard that on.
RESHARDS = [
    ((4096, 4096), 0, (0, 1), 1),
    ((4096, 4096), 1, (0, 1), 0),
    ((3001, 5003), 0, (0, 1), 1),
    ((8, 2048, 16, 64), 1, (0, 1, 2, 3), 2),
    ((8, 197, 768), 0, (0, 1, 2), 2),
    ((4096, 4096), 0, (1, 0), 0),
    ((8, 2048, 16, 64), 1, (0, 2, 1, 3), 1),
    ((16, 56, 56, 256), 0, (0, 3, 1, 2), 1),
    ((6, 301, 257, 3), 1, (3, 0, 1, 2), 3),
]
Calls = dict[str, Callable[[], Any]]


def timed_together(calls: Calls, rounds: int) -> dict[str, float]:
    """For each call, the median time of the slower process."""

    def sample(call: Callable[[], Any]) -> float:
        seconds = []
        for _ in range(6):
            dist.barrier()
            start = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - start)
        return float(np.median(dist.all_reduce(tw.tensor(seconds[1:]), "max")))

    return compare({name: functools.partial(sample, it) for name, it in calls.items()}, rounds)


def report(line: str) -> None:
    if dist.rank() == 0:
        print(line, flush=True)


def time_all_reduce(mib: int, rounds: int) -> None:
    import torch
    from mpi4py import MPI

    x = tw.randn(mib * 2**18)
    values, total = x.numpy().copy(), np.zeros(x.shape, "f4")
    in_place, tensor = values.copy(), torch.tensor(values)
    calls: Calls = {
        "ours": lambda: dist.all_reduce(x),
        "MPI": lambda: MPI.COMM_WORLD.Allreduce(values, total),
        "MPI in place": lambda: MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, in_place),
        "Gloo": lambda: torch.distributed.all_reduce(tensor),
    }
    ours, *_ = (call() for call in calls.values())
    assert all(np.array_equal(ours.numpy(), it) for it in (total, in_place, tensor))
    times = timed_together(calls, rounds)
    seconds = times.pop("ours")
    ratios = ", ".join(f"{it / seconds:.2f}x {name}" for name, it in times.items())
    report(f"all_reduce of {mib:3} MiB: {seconds * 1e3:6.2f} ms, {ratios}")


def cut(array: Any, dim: int, sizes: tuple[int, ...]) -> list[Any]:
    ends = np.cumsum(sizes).tolist()
    ranges = (slice(end - size, end) for end, size in zip(ends, sizes, strict=True))
    return [array[(slice(None),) * dim + (it,)] for it in ranges]


def reshard_by_hand(
    local: Any, result: Any, dims: tuple[int, int], shape: tuple[int, ...], send: Callable[..., Any]
) -> Callable[[], Any]:
    """For arrays or torch tensors. All buffers are mapped, and none is used that can be spared."""

    def staged(whole: Any, dim: int) -> tuple[Any, list[int], list[tuple[Any, Any]]]:
        pieces = cut(whole, dim, dist.shard_sizes(shape[dim]))
        counts = tuple(math.prod(it.shape) for it in pieces)
        if all(np.asarray(it).flags.c_contiguous for it in (whole, *pieces)):
            return whole.reshape(-1), list(counts), []
        flat = whole.reshape(-1) * 0
        places = zip(cut(flat, 0, counts), pieces, strict=True)
        return flat, list(counts), [(run.reshape(it.shape), it) for run, it in places]

    outgoing, sent, packs = staged(local, dims[1])
    incoming, received, unpacks = staged(result, dims[0])

    def run() -> Any:
        for place, piece in packs:
            place[...] = piece
        send(incoming, outgoing, received, sent)
        for place, piece in unpacks:
            piece[...] = place
        return result

    return run


def time_reshard(case: Any, rounds: int) -> dict[str, float]:
    import torch
    from mpi4py import MPI

    shape, dim, order, target = case
    whole = np.random.default_rng(0).random(shape, "f4")
    local = cut(whole, dim, dist.shard_sizes(shape[dim]))[dist.rank()].copy()
    turned = whole.transpose(order)
    expected = cut(turned, target, dist.shard_sizes(turned.shape[target]))[dist.rank()]
    how = (order.index(dim), target), turned.shape

    def ours(layout: tw.Layout) -> Callable[[], Any]:
        x = dist.ShardedTensor.from_local(tw.tensor(local).to(layout), dim)
        return lambda: x.permute(order).reshard(target).local

    def by_mpi(incoming: Any, outgoing: Any, received: list[int], sent: list[int]) -> None:
        MPI.COMM_WORLD.Alltoallv([outgoing, sent], [incoming, received])

    calls: Calls = {"rows": ours(tw.ROW_MAJOR)}
    if min(*shape[-2:], *turned.shape[-2:]) > 32:
        calls["tiles"] = ours(tw.TILE)
    array, tensor = local.transpose(order), torch.from_numpy(local).permute(order)
    peers = {
        "NumPy": reshard_by_hand(array, np.ones(expected.shape, "f4"), *how, by_mpi),
        "PyTorch": reshard_by_hand(
            tensor, torch.ones(expected.shape), *how, torch.distributed.all_to_all_single
        ),
    }
    assert all(np.array_equal(np.asarray(it()), expected) for it in (calls | peers).values())
    times = timed_together(calls | peers, rounds)
    ratios = {f"{mine} / {peer}": times[peer] / times[mine] for mine in calls for peer in peers}
    words = ", ".join(f"{name} {it:.2f}x" for name, it in ratios.items())
    report(f"{shape} on {dim}, as {order} on {target}: {times['rows'] * 1e3:.2f} ms, {words}")
    return ratios


def time_collectives(store: str, parts: list[str], rounds: int) -> None:
    import torch

    tw.set_num_threads(1)
    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group(
        "gloo", f"file://{store}", rank=dist.rank(), world_size=dist.world_size()
    )
    for mib in [1, 4, 16, 64, 256] if "all_reduce" in parts else []:
        time_all_reduce(mib, rounds)
    found = [time_reshard(case, rounds) for case in RESHARDS if "reshard" in parts]
    for name in found[0] if found else ():
        ratios = [it[name] for it in found if name in it]
        report(f"reshard, {name}: {statistics.geometric_mean(ratios):.2f}x ({min(ratios):.2f})")
    torch.distributed.destroy_process_group()


def time_training(launcher: list[str], rounds: int) -> None:
    def seconds_per_token(*commands: list[str]) -> float:
        """Of the slowest of some runs that go on at the same time."""
        jobs = [
            subprocess.Popen([*it, "--steps", "24"], stdout=subprocess.PIPE, text=True)
            for it in commands
        ]
        rates = [re.findall(r"(\d+) tokens/s", it.communicate()[0])[4:] for it in jobs]
        return 1 / len(jobs) / min(statistics.median(map(int, it)) for it in rates)

    def alone(core: int, batch: int) -> list[str]:
        number = sorted(os.sched_getaffinity(0))[core]
        return ["taskset", "-c", str(number), *GPT, "--batch", str(batch)]

    runs = {
        "one": [alone(0, 12)],
        "two processes share a batch of 12": [[*launcher, *GPT, "--batch", "12"]],
        "  limit: two unconnected ones with 6 each": [alone(0, 6), alone(1, 6)],
        "two processes with 12 each": [[*launcher, *GPT, "--batch", "24"]],
        "  limit: two unconnected ones with 12 each": [alone(0, 12), alone(1, 12)],
    }
    samplers = {name: functools.partial(seconds_per_token, *it) for name, it in runs.items()}
    times = compare(dict(samplers), rounds)
    one = times.pop("one")
    print(f"The small GPT, against one process with a batch of 12 ({1 / one:.0f} tokens/s):")
    for name, it in times.items():
        print(f"  {name:44}{one / it:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["all_reduce", "reshard", "training"]
    parser.add_argument("--only", nargs="*", choices=parts, default=parts)
    parser.add_argument("--transport", choices=TRANSPORTS, default="shm")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--store", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.store:
        time_collectives(given.store, given.only, given.rounds)
        return
    launcher = f"{MPIEXEC} {TRANSPORTS[given.transport]} -n 2".split()
    if given.only != ["training"]:
        with tempfile.TemporaryDirectory() as folder:
            worker = [sys.executable, *sys.argv, "--store", f"{folder}/gloo"]
            subprocess.run([*launcher, *worker], check=True)
    if "training" in given.only:
        time_training(launcher, given.rounds)


if __name__ == "__main__":
    main()
