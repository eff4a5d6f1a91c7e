"""Places and sets of a chip's cores."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class CoreCoord:
    x: int
    y: int


@dataclass(frozen=True, kw_only=True)
class CoreGrid:
    x: int
    y: int

    @property
    def num_cores(self) -> int:
        return self.x * self.y


@dataclass(frozen=True, order=True, init=False)
class CoreRange:
    """Both corners are included."""

    start: CoreCoord
    end: CoreCoord

    def __init__(self, start: CoreCoord | Sequence[int], end: CoreCoord | Sequence[int]) -> None:
        for name, corner in [("start", start), ("end", end)]:
            vars(self)[name] = corner if isinstance(corner, CoreCoord) else CoreCoord(*corner)

    def grid_size(self) -> CoreCoord:
        return CoreCoord(self.end.x - self.start.x + 1, self.end.y - self.start.y + 1)


@dataclass(unsafe_hash=True)
class CoreRangeSet:
    _ranges: Iterable[CoreRange]

    def __post_init__(self) -> None:
        self._ranges = tuple(sorted(self._ranges))

    def ranges(self) -> list[CoreRange]:
        return list(self._ranges)

    def num_cores(self) -> int:
        return sum(it.grid_size().x * it.grid_size().y for it in self._ranges)

    def bounding_box(self) -> CoreRange:
        corners = [corner for it in self._ranges for corner in (it.start, it.end)]
        xs, ys = [it.x for it in corners], [it.y for it in corners]
        return CoreRange((min(xs), min(ys)), (max(xs), max(ys)))


def cores_of(grid: CoreGrid | CoreCoord | CoreRangeSet) -> CoreRangeSet:
    if isinstance(grid, CoreRangeSet):
        return grid
    return CoreRangeSet([CoreRange((0, 0), (grid.x - 1, grid.y - 1))])


def num_cores_to_corerangeset(
    target_num_cores: int, grid_size: CoreCoord | CoreGrid, row_wise: bool = False
) -> CoreRangeSet:
    """Whole columns, or rows, of the grid, and then a part of one."""
    length = grid_size.x if row_wise else grid_size.y
    lines, rest = divmod(target_num_cores, length)
    corners = [((0, 0), (length - 1, lines - 1))] * (lines > 0) + [
        ((0, lines), (rest - 1, lines))
    ] * (rest > 0)
    step = 1 if row_wise else -1
    return CoreRangeSet(CoreRange(start[::step], end[::step]) for start, end in corners)
