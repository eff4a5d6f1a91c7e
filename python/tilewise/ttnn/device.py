"""A device that reports itself as a mesh of Wormhole chips, and runs on the host."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ._configs import Arch as Arch
from ._configs import DispatchCoreConfig as DispatchCoreConfig
from ._configs import DispatchCoreType as DispatchCoreType
from ._core_grids import CoreCoord, CoreGrid
from ._mesh_types import MeshCoordinate, MeshCoordinateRange, MeshShape, places_in_box
from ._op import lacking
from ._per_device import Divisible

__getattr__ = lacking("ttnn.device")


class Device(Divisible):
    core_grid = CoreGrid(x=8, y=8)
    _parts: dict[int, Device] | None

    def __init__(self, device_id: int = 0) -> None:
        self._ids, self.shape = [device_id], MeshShape(1, 1)
        # The mesh that this device is a part of.
        self._mesh = self

    @staticmethod
    def _of(shape: MeshShape, ids: Sequence[int]) -> Device:
        if not len(set(ids)) == len(ids) == shape.mesh_size() > 0:
            raise ValueError(f"{shape} needs at least one device, and an id for each, not {ids}")
        mesh = Device()
        mesh._ids, mesh.shape = list(ids), shape
        if len(ids) > 1:
            mesh._parts = dict(enumerate(map(Device, ids)))
            for part in mesh._parts.values():
                part._mesh = mesh
        return mesh

    def _devices(self) -> dict[int, Device]:
        return self._parts or {0: self}

    def id(self) -> int:
        return self._ids[0]

    def get_device_ids(self) -> list[int]:
        return list(self._ids)

    def get_device_id(self, coord: MeshCoordinate) -> int:
        (place,) = places_in_box(self.shape, MeshShape([1] * len(self.shape)), coord)
        return self._ids[place]

    def reshape(self, new_shape: MeshShape) -> None:
        """The devices keep their row-major order."""
        if MeshShape(new_shape).mesh_size() != len(self._ids):
            raise ValueError(f"reshape: {new_shape} does not have the size of {self.shape}")
        self.shape = MeshShape(new_shape)

    def create_submesh(
        self, submesh_shape: MeshShape, offset: MeshCoordinate | None = None
    ) -> Device:
        shape = MeshShape(submesh_shape)
        return self._of(shape, [self._ids[it] for it in places_in_box(self.shape, shape, offset)])

    def create_submeshes(self, submesh_shape: MeshShape) -> list[Device]:
        """As many as fill the mesh, in row-major order."""
        return [
            self.create_submesh(submesh_shape, corner)
            for corner in MeshCoordinateRange(self.shape)
            if all(at % size == 0 for at, size in zip(corner, submesh_shape, strict=True))
        ]

    def arch(self) -> Arch:
        return Arch.WORMHOLE_B0

    def get_num_devices(self) -> int:
        return len(self._ids)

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
        return f"Device({self.shape if self._parts else f'id={self.id()}'}, on the host)"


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


def open_mesh_device(
    mesh_shape: MeshShape | None = None,
    l1_small_size: int = 0,
    trace_region_size: int = 0,
    num_command_queues: int = 1,
    dispatch_core_config: Any = None,
    offset: MeshCoordinate | None = None,
    physical_device_ids: Sequence[int] = (),
    worker_l1_size: int = 0,
) -> Device:
    """Any shape opens. Without one, it is that of `TILEWISE_MESH`."""
    shape = _system_mesh() if mesh_shape is None else MeshShape(mesh_shape)
    usual = places_in_box(_system_mesh(), shape, offset) if any(offset or ()) else None
    return Device._of(shape, physical_device_ids or usual or range(shape.mesh_size()))


def close_mesh_device(mesh_device: Device) -> None:
    """Its tensors stay usable."""


@contextmanager
def create_mesh_device(*args: Any, **kwargs: Any) -> Iterator[Device]:
    yield open_mesh_device(*args, **kwargs)


def _system_mesh() -> MeshShape:
    """The machine that programs are told they run on."""
    setting = os.environ.get("TILEWISE_MESH") or "1x1"
    if not re.fullmatch(r"[1-9]\d*x[1-9]\d*", setting):
        raise ValueError(f"TILEWISE_MESH must be rows x columns, such as 2x4, not {setting!r}")
    return MeshShape(map(int, setting.split("x")))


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
    return _system_mesh().mesh_size()


def get_device_ids() -> list[int]:
    return list(range(get_num_devices()))


def get_arch_name() -> str:
    return Device().arch().name.lower()


def is_wormhole_b0(device: Device | None = None) -> bool:
    return True


def is_blackhole(device: Device | None = None) -> bool:
    return False
