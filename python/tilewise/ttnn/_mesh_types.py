"""Shapes of meshes, places in them, and the settings of the links between devices."""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Any, TypeVar

Kind = TypeVar("Kind", bound="_Numbers")

Topology = Enum("Topology", "Ring Linear Mesh Torus")
FabricConfig = Enum(
    "FabricConfig",
    "DISABLED FABRIC_1D FABRIC_1D_RING FABRIC_1D_NEIGHBOR_EXCHANGE FABRIC_2D FABRIC_2D_TORUS_XY "
    "FABRIC_2D_TORUS_X FABRIC_2D_TORUS_Y CUSTOM",
)


def set_fabric_config(config: FabricConfig, *tuning: Any, **more_tuning: Any) -> None:
    """It has no effect."""


class _Numbers(tuple[int, ...]):
    """From numbers one by one, or from a sequence of them."""

    def __new__(cls: type[Kind], *numbers: Any) -> Kind:
        given = numbers[0] if numbers and isinstance(numbers[0], Iterable) else numbers
        values = tuple(map(operator.index, given))
        if min(values, default=0) < 0:
            raise ValueError(f"{cls.__name__}: {list(values)} has a negative number")
        return super().__new__(cls, values)

    def dims(self) -> int:
        return len(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self)})"


class MeshShape(_Numbers):
    def mesh_size(self) -> int:
        return math.prod(self)


class MeshCoordinate(_Numbers):
    pass


class MeshCoordinateRange:
    """All of a shape, or the box from one corner to the other, in row-major order."""

    def __init__(self, start: Iterable[int], end: Iterable[int] | None = None) -> None:
        self._ranges = (
            [range(size) for size in start]
            if end is None
            else [range(first, last + 1) for first, last in zip(start, end, strict=True)]
        )

    def __iter__(self) -> Iterator[MeshCoordinate]:
        return map(MeshCoordinate, itertools.product(*self._ranges))


def box_fits(mesh: MeshShape, box: MeshShape, offset: MeshCoordinate | None = None) -> bool:
    corner = offset or (0,) * len(mesh)
    return len(mesh) == len(box) == len(corner) and all(
        start + size <= limit for start, size, limit in zip(corner, box, mesh, strict=True)
    )


def places_in_box(
    mesh: MeshShape, box: MeshShape, offset: MeshCoordinate | None = None
) -> list[int]:
    """The row-major places in `mesh` of a box whose corner is at `offset`."""
    if not box_fits(mesh, box, offset):
        raise ValueError(f"{box} at {offset or 'the origin'} does not fit {mesh}")
    places = [0]
    for start, size, limit in zip(offset or (0,) * len(mesh), box, mesh, strict=True):
        places = [place * limit + i for place in places for i in range(start, start + size)]
    return places
