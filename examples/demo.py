"""A short tour, then Tilewise's speed beside NumPy's on the same jobs. It downloads nothing."""

import statistics
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import tilewise as tw


def milliseconds(call: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(call, number=1, repeat=7)) * 1e3


def race(name: str, ours: Callable[[], tw.Tensor], view: np.ndarray[Any, Any]) -> None:
    """NumPy copies `view` into memory that is already mapped, which must give our bytes."""
    out = view.copy()
    if ours().tobytes() != out.tobytes():
        raise SystemExit(f"{name}: the results differ")
    our_time, their_time = milliseconds(ours), milliseconds(lambda: np.copyto(out, view))
    print(f"{name:44}{our_time:9.2f} ms{their_time:9.2f} ms{their_time / our_time:8.1f}x")


def main() -> None:
    x = tw.arange(2 * 3 * 5 * 40).reshape(2, 3, 1, 5, 40).to(tw.TILE, tw.float32)
    print(f"A tensor of rank 5 in tiles: shape {x.shape}, padded to {x.padded_shape}.")
    print("A view of it, permuted, across the edge of a tile:")
    print(x.permute(4, 0, 1, 2, 3)[30:34, 1, -1, 0, ::2])

    print(f"\n{f'{tw.get_num_threads()} threads':44}{'Tilewise':>12}{'NumPy':>12}")
    matrix = tw.randn(4096, 4096)
    faces = matrix.numpy().reshape(128, 2, 16, 128, 2, 16).transpose(0, 3, 1, 4, 2, 5)
    race("tilize 4096x4096", lambda: matrix.to(tw.TILE), faces)
    tiled = matrix.to(tw.TILE)
    race("transpose it, tiles to tiles", tiled.T.contiguous, faces.transpose(1, 0, 3, 2, 5, 4))
    race("transpose it, row-major", matrix.T.contiguous, matrix.numpy().T)
    features = tw.randn(1, 6, 256, 20, 50).permute(1, 3, 4, 0, 2)
    race("permute 1x6x256x20x50 by (1,3,4,0,2)", features.contiguous, features.numpy())
    logits = tw.randn(512, 384, 2).split(1, -1)[1]
    race("one half of 512x384x2 split on its last dim", logits.contiguous, logits.numpy())


if __name__ == "__main__":
    main()
