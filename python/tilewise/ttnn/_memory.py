"""Memory configs. They are kept and reported back, and change no result."""

import math
from dataclasses import dataclass
from enum import Enum

from ._core_grids import CoreGrid, CoreRangeSet, cores_of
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
