"""PyTorch's names for asking about GPUs."""

from ._backends import backends
from ._native import Device
from ._native import empty_cache as empty_cache


def is_available() -> bool:
    """Whether there is a usable GPU. `backends(reasons=True)` says why not."""
    return "cuda" in backends()


def synchronize(device: Device | str = "cuda") -> None:
    """Waits until the ops that were called on `device` have run."""
    Device(str(device)).synchronize()
