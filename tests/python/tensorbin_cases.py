"""The tensors in tests/fixtures. Both Tilewise's tests and the real ttnn's side import this."""

from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    # Height, width and whether it is transposed, or None for row-major.
    tile: tuple[int, int, bool] | None = (32, 32, False)
    kind: str = "plain"

    @property
    def name(self):
        layout = "rows" if self.tile is None else "{}x{}".format(*self.tile) + "t" * self.tile[2]
        return "-".join([self.dtype, "x".join(map(str, self.shape)) or "0d", layout, self.kind])

    def values(self):
        """float32 or int32, from arithmetic that no version of NumPy changes."""
        words = np.arange(1, 1 + np.prod(self.shape, dtype=int), dtype="u4") * np.uint32(2654435761)
        words = (words ^ words >> 15) * np.uint32(2246822519)
        if "int" in self.dtype:
            values = (words >> 25).astype("i4") - (64 if self.dtype[0] == "i" else 0)
        elif self.kind == "ties":
            values = ((words >> 23).astype("f4") - 256) / 8
        elif self.kind == "specials":
            values = np.float32([0, -0.0, 1, np.inf, -np.inf, np.nan, 1e-40, 3e38, -2])[words % 9]
        else:
            lowest = {"plain": 120, "tiny": 0, "huge": 247}[self.kind]
            values = (words & 0x83FFFFFF) + np.uint32(lowest << 23)
            values = values.view("f4")
        return values.reshape(self.shape)


BLOCK_FLOATS = ["bfloat8_b", "bfloat4_b"]
DTYPES = ["bfloat16", "float32", "int8", "int32", "uint8", "uint16", "uint32"]
FIXTURES = [
    *(Case(dtype, (2, 3, 5), None) for dtype in DTYPES),
    *(Case(dtype, (17, 19)) for dtype in ["bfloat16", "float32", "uint8"]),
    *(Case("bfloat16", shape, tile) for shape in [(), (5,)] for tile in [None, (32, 32, False)]),
    *(Case(dtype, (2, 17, 35)) for dtype in BLOCK_FLOATS),
    *(
        Case(dtype, (18, 30), kind=kind)
        for dtype in BLOCK_FLOATS
        for kind in ["ties", "specials", "tiny", "huge"]
    ),
    *(
        Case(dtype, (17, 19), tile)
        for dtype in ["bfloat16", *BLOCK_FLOATS]
        for tile in [(16, 16, False), (4, 32, False), (1, 16, False), (32, 32, True)]
    ),
]
