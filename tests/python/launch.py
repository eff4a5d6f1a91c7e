"""Starts MPI jobs that stay on this machine, whoever runs them and however few cores it has."""

import subprocess

TRANSPORTS = {
    "shared memory": "--mca btl self,vader",
    "tcp": "--mca btl self,tcp --mca btl_tcp_if_include lo",
}
OPTIONS = (
    "--allow-run-as-root --oversubscribe --bind-to none --timeout 240 --mca mpi_yield_when_idle 1 "
    "--mca pml ob1 --mca oob_tcp_if_include lo --mca odls_base_sigkill_timeout 0"
)


def command(processes, *program, transport="shared memory"):
    """With no number of processes, there is no launcher."""
    launcher = f"mpiexec -n {processes} {OPTIONS} {TRANSPORTS[transport]}" if processes else ""
    return [*launcher.split(), *map(str, program)]


def run(processes, *program, **options):
    return subprocess.run(
        command(processes, *program, **options),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=300,
    )


def output(processes, *program, **options):
    job = run(processes, *program, **options)
    assert job.returncode == 0, job.stdout + job.stderr
    return job.stdout
