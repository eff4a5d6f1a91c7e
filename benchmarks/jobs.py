"""One op as Tilewise, PyTorch and NumPy do it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tilewise as tw
import torch
from cases import Case
from timing import Work


@dataclass
class Job:
    ours: Callable[[], Any]
    pytorch: Callable[[], Any]
    numpy: Callable[[], Any] | None
    # The right results. Those of a move are there once PyTorch has run.
    expected: Sequence[torch.Tensor]
    work: Work
    # The error that is allowed, as a share of the largest expected value.
    tolerance: float = 0
    # Tilewise with its outputs given.
    ours_into: Callable[[], Any] | None = None


Builder = Callable[[Case, tw.DType, tw.Layout], Job]


def as_torch(x: tw.Tensor) -> torch.Tensor:
    """The peers work on Tilewise's row-major memory, so all get the same huge pages."""
    return torch.from_dlpack(x)


def as_numpy(x: torch.Tensor) -> np.ndarray[Any, Any]:
    # NumPy copies integers faster than it copies bfloat16.
    return np.asarray((x.view(torch.int16) if x.dtype == torch.bfloat16 else x).cpu())


def random_input(shape: Sequence[int], dtype: tw.DType) -> tw.Tensor:
    if dtype.is_floating_point:
        return tw.randn(shape, dtype=dtype)
    return tw.asarray(np.random.default_rng(0).integers(0, 100, shape, np.uint8), dtype).clone()


def is_right(job: Job) -> bool:
    job.pytorch()
    results = [torch.from_dlpack(result) for result in job.ours()]
    return all(
        torch.allclose(a.float(), b.float(), 0, job.tolerance * b.abs().max().item())
        and a.shape == b.shape
        if job.tolerance
        else torch.equal(a, b)
        for a, b in zip(results, job.expected, strict=True)
    )


def fills_tiles(shape: Sequence[int]) -> bool:
    return len(shape) >= 2 and min(shape[-2:]) >= 32
