"""Cores and memory configs. They are kept and reported back, and change no result."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum

from .types import DataType, Layout, Shape, Sizes, Tile

TensorMemoryLayout = Enum(
    "TensorMemoryLayout", "INTERLEAVED HEIGHT_SHARDED WIDTH_SHARDED BLOCK_SHARDED ND_SHARDED"
)
BufferType = Enum("BufferType", "DRAM L1 L1_SMALL TRACE")
ShardOrientation = Enum("ShardOrientation", "ROW_MAJOR COL_MAJOR")
ShardStrategy = Enum("ShardStrategy", "HEIGHT WIDTH BLOCK")
ShardDistributionStrategy = Enum(
    "ShardDistributionStrategy", "ROUND_ROBIN_1D GRID_2D CONTIGUOUS_1D"
)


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


@dataclass(unsafe_hash=True)
class ShardSpec:
    grid: CoreRangeSet
    shard_shape: Sizes
    shard_orientation: ShardOrientation

    def __post_init__(self) -> None:
        self.shard_shape = Shape(self.shard_shape)
        self.shape, self.orientation = list(self.shard_shape), self.shard_orientation

    def num_cores(self) -> int:
        return self.grid.num_cores()


@dataclass(unsafe_hash=True)
class NdShardSpec:
    shard_shape: Sizes
    grid: CoreRangeSet
    orientation: ShardOrientation = ShardOrientation.ROW_MAJOR
    shard_distribution_strategy: ShardDistributionStrategy = (
        ShardDistributionStrategy.ROUND_ROBIN_1D
    )

    def __post_init__(self) -> None:
        self.shard_shape = Shape(self.shard_shape)


@dataclass(unsafe_hash=True)
class MemoryConfig:
    """Also `MemoryConfig(buffer_type, nd_shard_spec)`."""

    memory_layout: TensorMemoryLayout | BufferType = TensorMemoryLayout.INTERLEAVED
    buffer_type: BufferType | NdShardSpec = BufferType.DRAM
    shard_spec: ShardSpec | None = None
    nd_shard_spec: NdShardSpec | None = None

    def __post_init__(self) -> None:
        first, second = self.memory_layout, self.buffer_type
        if isinstance(first, BufferType) and isinstance(second, NdShardSpec):
            self.buffer_type, self.nd_shard_spec = first, second
        if self.nd_shard_spec:
            self.memory_layout = TensorMemoryLayout.ND_SHARDED

    def is_sharded(self) -> bool:
        return not self.interleaved

    @property
    def interleaved(self) -> bool:
        return self.memory_layout is TensorMemoryLayout.INTERLEAVED


DRAM_MEMORY_CONFIG = MemoryConfig()
L1_MEMORY_CONFIG = MemoryConfig(buffer_type=BufferType.L1)
L1_HEIGHT_SHARDED_MEMORY_CONFIG = MemoryConfig(TensorMemoryLayout.HEIGHT_SHARDED, BufferType.L1)
L1_WIDTH_SHARDED_MEMORY_CONFIG = MemoryConfig(TensorMemoryLayout.WIDTH_SHARDED, BufferType.L1)
L1_BLOCK_SHARDED_MEMORY_CONFIG = MemoryConfig(TensorMemoryLayout.BLOCK_SHARDED, BufferType.L1)


@dataclass
class TensorSpec:
    shape: Sizes
    dtype: DataType
    layout: Layout
    buffer_type: BufferType | NdShardSpec = BufferType.DRAM
    tile: Tile | None = None

    def __post_init__(self) -> None:
        self.shape = Shape(self.shape)
        self.memory_config = MemoryConfig(buffer_type=self.buffer_type)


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


def create_sharded_memory_config(
    shape: Sizes,
    core_grid: CoreGrid | CoreRangeSet,
    strategy: ShardStrategy,
    orientation: ShardOrientation | None = None,
    use_height_and_width_as_shard_shape: bool = False,
) -> MemoryConfig:
    """Sizes that do not divide evenly are rounded up."""
    orientation = orientation or ShardOrientation.ROW_MAJOR
    step = 1 if orientation is ShardOrientation.ROW_MAJOR else -1
    cores = cores_of(core_grid)
    *batch, height, width = shape
    if use_height_and_width_as_shard_shape:
        shard = [height, width][::step]
    else:
        box, count = cores.bounding_box().grid_size(), cores.num_cores()
        cuts = {"HEIGHT": [count, 1], "WIDTH": [1, count], "BLOCK": [box.y, box.x][::step]}
        sizes = math.prod(batch) * height, width
        shard = [-(-size // cut) for size, cut in zip(sizes, cuts[strategy.name], strict=True)]
    layout = TensorMemoryLayout[f"{strategy.name}_SHARDED"]
    return MemoryConfig(layout, BufferType.L1, ShardSpec(cores, shard, orientation))
