"""Dtypes, layouts, shapes and tiles under TT-NN's names."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum

import tilewise as tw

TILE_SIZE = 32


class DataType(Enum):
    BFLOAT16 = 0
    FLOAT32 = 1
    UINT32 = 2
    BFLOAT8_B = 3
    BFLOAT4_B = 4
    UINT8 = 5
    UINT16 = 6
    INT32 = 7
    INT8 = 9

    def __init__(self, value: int) -> None:
        self.core = tw.DType[self._name_.lower()]

    @staticmethod
    def of(dtype: tw.DType) -> "DataType":
        """The one that TT-NN gives to values of this dtype."""
        return _NEAREST[dtype]


_NEAREST = {it.core: it for it in DataType} | {
    tw.float16: DataType.BFLOAT16,
    tw.float64: DataType.FLOAT32,
    tw.int16: DataType.UINT16,
    tw.int64: DataType.UINT32,
    tw.uint64: DataType.UINT32,
    tw.bool: DataType.UINT8,
}

bfloat16, float32 = DataType.BFLOAT16, DataType.FLOAT32
bfloat8_b, bfloat4_b = DataType.BFLOAT8_B, DataType.BFLOAT4_B
uint8, uint16, uint32 = DataType.UINT8, DataType.UINT16, DataType.UINT32
int8, int32 = DataType.INT8, DataType.INT32


class Layout(Enum):
    ROW_MAJOR = 0
    TILE = 1


ROW_MAJOR_LAYOUT, TILE_LAYOUT = Layout.ROW_MAJOR, Layout.TILE


class StorageType(Enum):
    HOST = 0
    DEVICE = 1


class Shape:
    """Sizes that compare equal to a list or a tuple. Dims -1 to -4 beyond the rank have size 1."""

    def __init__(self, shape: Iterable[int]) -> None:
        self._sizes = tuple(map(operator.index, shape))

    @property
    def rank(self) -> int:
        return len(self._sizes)

    def to_rank(self, rank: int) -> "Shape":
        extra = max(self.rank - rank, 0)
        if any(size != 1 for size in self._sizes[:extra]):
            raise ValueError(f"to_rank: {self} does not have {extra} leading dims of size 1")
        return Shape((1,) * (rank - self.rank) + self._sizes[extra:])

    def __len__(self) -> int:
        return self.rank

    def __iter__(self) -> Iterator[int]:
        return iter(self._sizes)

    def __getitem__(self, dim: int) -> int:
        return 1 if -4 <= operator.index(dim) < -self.rank else self._sizes[dim]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shape | list | tuple) and self._sizes == tuple(other)

    def __hash__(self) -> int:
        return hash(self._sizes)

    def __repr__(self) -> str:
        return f"Shape({list(self._sizes)})"


Sizes = Sequence[int] | Shape


class Tile:
    def __init__(self, tile_shape: Sequence[int] = (32, 32), transpose_tile: bool = False) -> None:
        height, width = tile_shape
        self.core = tw.Tile(height, width, transpose_tile)
        self.tile_shape = [height, width]
        self.face_shape = [min(height, 16), 16]
        self.num_faces = height * width // (self.face_shape[0] * 16)
        self.transpose_within_face = self.transpose_of_faces = transpose_tile

    def get_tile_size(self, dtype: DataType) -> int:
        return tw.empty((), dtype=dtype.core, layout=self.core).nbytes

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tile) and self.core == other.core

    def __hash__(self) -> int:
        return hash(self.core)

    def __repr__(self) -> str:
        return f"Tile with shape: {self.tile_shape}"


def core_layout(layout: Layout, tile: Tile | None = None) -> tw.Layout:
    if not isinstance(layout, Layout):
        raise TypeError(f"{layout!r} is not a layout, such as ttnn.TILE_LAYOUT")
    if layout is ROW_MAJOR_LAYOUT:
        return tw.ROW_MAJOR
    return tile.core if tile else tw.TILE
