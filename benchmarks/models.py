"""Times whole models. Each library runs in a process of its own, and they take turns."""

import argparse
import itertools
import os
import re
import statistics
import subprocess
import sys
import time

import tilewise as tw
from model_jobs import JOBS, ROOT
from timing import limits

WARM_UP = 2


def run_steps(job: str, library: str, seconds: float) -> None:
    """Prints the time of each step as the C++ example does."""
    step = JOBS[job][0].step(library)
    spent = 0.0
    for count in itertools.count():
        start = time.perf_counter()
        step()
        taken = time.perf_counter() - start
        print(f" {taken * 1e3} ms")
        spent += taken if count >= WARM_UP else 0
        if count >= WARM_UP + 4 and spent > seconds:
            return


def command_of(job: str, library: str, seconds: float) -> list[str]:
    if library != "c++":
        return [sys.executable, __file__, job, "--only", library, "--seconds", str(seconds)]
    from huggingface_hub import snapshot_download

    files = ["config.json", "model.safetensors", "merges.txt"]
    folder = snapshot_download("openai-community/gpt2", allow_patterns=files)
    options = ["--pretrained", folder, "--steps", str(WARM_UP + 5), "--sample", "0"]
    return [str(ROOT / "build/dev/examples/gpt2/gpt2"), str(ROOT / "LICENSE"), *options]


def measure(command: list[str], tunes_malloc: bool = True) -> tuple[float, int]:
    """The median milliseconds of a step, and the process's peak memory in MB."""
    environment = {k: v for k, v in os.environ.items() if tunes_malloc or "MALLOC_" not in k}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as child:
        output = child.stdout.read() if child.stdout else ""
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise SystemExit(f"{' '.join(command)} has failed")
    times = [float(it) for it in re.findall(r" (\S+) ms", output)]
    return statistics.median(times[WARM_UP:]), usage.ru_maxrss * 1024 // 10**6


def report(job: str, libraries: list[str], arguments: argparse.Namespace) -> None:
    turns: dict[str, list[tuple[float, int]]] = {library: [] for library in libraries}
    peak = 0.0
    for _ in range(arguments.rounds):
        for library in libraries:
            peak = max(peak, limits().peak_flops(tw.get_num_threads()))
            turns[library].append(measure(command_of(job, library, arguments.seconds)))
    times = {library: statistics.median(ms for ms, _ in it) for library, it in turns.items()}
    floor = JOBS[job][0].flops() / peak * 1e3
    print(f"\n{job}: the arithmetic floor is {floor:.1f} ms at {peak / 1e9:.0f} GFLOP/s")
    for library, ms in times.items():
        speed = f"{times['pytorch'] / ms:5.2f}x PyTorch" if "pytorch" in times else ""
        mb = max(mb for _, mb in turns[library])
        print(
            f"  {library:14}{ms:9.1f} ms {ms / floor:5.2f}x the floor {speed} {mb:6} MB", flush=True
        )
    if job == "gpt2" and "pytorch" in times:
        ms, mb = measure(command_of(job, "pytorch", 0), tunes_malloc=False)
        print(f"  PyTorch without the allocator settings: {ms:.1f} ms, {mb} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}")
    parser.add_argument("--without", nargs="+", default=[], help="libraries to leave out")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each library")
    parser.add_argument("--seconds", type=float, default=1.5, help="the least time for a turn")
    parser.add_argument("--only", help="run one library on one job in this process")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"there is no job {unknown.pop()}")
    for job in arguments.jobs or JOBS:
        if arguments.only:
            run_steps(job, arguments.only, arguments.seconds)
        else:
            report(job, [it for it in JOBS[job][1] if it not in arguments.without], arguments)


if __name__ == "__main__":
    main()
