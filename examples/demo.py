"""A short tour, Tilewise's speed beside NumPy's, and some training. It downloads nothing."""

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


class Sorter(tw.nn.Module):
    """One transformer layer, which learns to sort rows of digits."""

    def __init__(self, length: int, width: int = 64) -> None:
        self.digits = tw.nn.Embedding(10, width)
        self.places = tw.nn.Parameter(tw.randn(length, width))
        self.attention = tw.nn.MultiheadAttention(width, 2, batch_first=True)
        self.head = tw.nn.Sequential(
            tw.nn.LayerNorm(width), tw.nn.Linear(width, 128), tw.nn.GELU(), tw.nn.Linear(128, 10)
        )

    def forward(self, digits: tw.Tensor) -> Any:
        x = self.digits(digits)
        places = self.places.expand(x.shape)
        return self.head(places + self.attention(places, x, x, need_weights=False)[0])


def train(steps: int = 1000, length: int = 32) -> None:
    print("\nA transformer in tiles learns to sort digits:")
    tw.manual_seed(0)
    model = Sorter(length).to(tw.TILE)
    optimizer = tw.optim.AdamW(model.parameters())
    random = np.random.default_rng(0)
    start = timeit.default_timer()
    for step in range(1, steps + 1):
        digits = random.integers(0, 10, (32, length))
        logits = model(tw.asarray(digits, layout=tw.TILE))
        loss = tw.cross_entropy(logits.flatten(0, 1), tw.asarray(np.sort(digits).ravel()))
        optimizer.zero_grad()
        loss.backward()
        optimizer.param_groups[0]["lr"] = 0.01 * (1 - step / steps)
        optimizer.step()
        if step in (1, steps // 10, steps // 2, steps):
            print(f"step {step:4}  loss {loss:.3f}  after {timeit.default_timer() - start:.1f} s")
    print(*digits[0], " becomes ", *logits[0].argmax(-1).tolist(), sep="")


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
    train()


if __name__ == "__main__":
    main()
