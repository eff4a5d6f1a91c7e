"""What a mapper or a composer is to do along each axis of a mesh."""

from collections.abc import Sequence
from dataclasses import dataclass

from ._mesh_types import MeshCoordinate, MeshShape


@dataclass(frozen=True)
class PlacementReplicate:
    pass


@dataclass(frozen=True)
class PlacementShard:
    dim: int


Placement = PlacementReplicate | PlacementShard


class MeshMapperConfig:
    """A placement for each axis of the mesh, or the dims that its rows and columns cut."""

    def __init__(
        self,
        placements: Sequence[Placement] | None = None,
        mesh_shape_override: MeshShape | None = None,
        mesh_offset_override: MeshCoordinate | None = None,
        *,
        row_dim: int | None = None,
        col_dim: int | None = None,
    ) -> None:
        by_dim = (
            PlacementReplicate() if it is None else PlacementShard(it) for it in (row_dim, col_dim)
        )
        self.placements = list(by_dim if placements is None else placements)
        self.mesh_shape_override = mesh_shape_override
        self.mesh_offset_override = mesh_offset_override


class MeshComposerConfig:
    """A dim to join along for each axis of the mesh."""

    def __init__(
        self,
        dims: Sequence[int] | None = None,
        mesh_shape_override: MeshShape | None = None,
        mesh_offset_override: MeshCoordinate | None = None,
        *,
        row_dim: int | None = None,
        col_dim: int | None = None,
    ) -> None:
        self.dims = [it for it in (row_dim, col_dim) if it is not None] if dims is None else [*dims]
        self.mesh_shape_override = mesh_shape_override
        self.mesh_offset_override = mesh_offset_override
