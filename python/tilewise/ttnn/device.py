"""A device that reports itself as one Wormhole chip, and runs on the host."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ._configs import Arch as Arch
from ._configs import DispatchCoreConfig as DispatchCoreConfig
from ._configs import DispatchCoreType as DispatchCoreType
from ._memory import CoreCoord, CoreGrid
from ._op import lacking

__getattr__ = lacking("ttnn.device")


class Device:
    core_grid = CoreGrid(x=8, y=8)
    shape = (1, 1)

    def __init__(self, device_id: int = 0) -> None:
        self._id = device_id

    def id(self) -> int:
        return self._id

    def arch(self) -> Arch:
        return Arch.WORMHOLE_B0

    def get_num_devices(self) -> int:
        return 1

    def compute_with_storage_grid_size(self) -> CoreCoord:
        return CoreCoord(self.core_grid.x, self.core_grid.y)

    def dram_grid_size(self) -> CoreCoord:
        return CoreCoord(12, 1)

    def num_program_cache_entries(self) -> int:
        """Nothing is compiled."""
        return 0

    def enable_program_cache(self) -> None:
        """It has no effect."""

    clear_program_cache = disable_and_clear_program_cache = enable_program_cache

    def __repr__(self) -> str:
        return f"Device(id={self._id}, on the host)"


MeshDevice = Device


def open_device(
    *,
    device_id: int,
    l1_small_size: int = 0,
    trace_region_size: int = 0,
    num_command_queues: int = 1,
    dispatch_core_config: Any = None,
    worker_l1_size: int = 0,
) -> Device:
    return Device(device_id)


def close_device(device: Device) -> None:
    """Its tensors stay usable."""


def synchronize_device(device: Device, cq_id: Any = None, sub_device_ids: Any = ()) -> None:
    """Every op has finished when it returns."""


@contextmanager
def manage_device(device_id: int) -> Iterator[Device]:
    yield open_device(device_id=device_id)


def enable_program_cache(device: Device) -> None:
    device.enable_program_cache()


def disable_and_clear_program_cache(device: Device) -> None:
    device.disable_and_clear_program_cache()


def get_num_devices() -> int:
    return 1


def get_arch_name() -> str:
    return Device().arch().name.lower()


def is_wormhole_b0(device: Device | None = None) -> bool:
    return True


def is_blackhole(device: Device | None = None) -> bool:
    return False
