"""PETR's 3-D positional encoding and transformer (Liu et al., 2022), in 32x32 tiles.

It runs at full size on random weights, and is compared with petr_in_torch.py.
"""

import argparse
import math
import time
from typing import cast

import tilewise as tw
from tilewise import nn


def sine_encoding(mask: tw.Tensor, features: int) -> tw.Tensor:
    """From (batch, cameras, height, width), true for padding, to 3 * `features` channels."""
    periods = 10_000 ** (2 * (tw.arange(features, device=mask.device) // 2) / features)
    parts = []
    for dim in (1, 2, 3):
        place = (~mask).cumsum(dim, tw.float32)
        place = place / (place.narrow(dim, -1, 1) + 1e-6) * (2 * math.pi)
        angles = place[..., None] / periods
        parts.append(tw.stack([angles[..., 0::2].sin(), angles[..., 1::2].cos()], 4).flatten(4))
    return tw.cat(parts, 4).permute(0, 1, 4, 2, 3)


class Layer(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        self.self_attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.cross_attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))

    def forward(
        self, x: tw.Tensor, places: tw.Tensor, keys: tw.Tensor, values: tw.Tensor, mask: tw.Tensor
    ) -> tw.Tensor:
        placed = x + places
        x = self.norms[0](x + self.self_attention(placed, placed, x, need_weights=False)[0])
        x = self.norms[1](x + self.cross_attention(x + places, keys, values, mask, False)[0])
        return cast(tw.Tensor, self.norms[2](x + self.feed_forward(x)))


class Petr(nn.Module):
    def __init__(
        self,
        width: int = 256,
        heads: int = 8,
        hidden: int = 2048,
        layers: int = 6,
        queries: int = 900,
    ) -> None:
        self.adapt = nn.Sequential(
            nn.Linear(width * 3 // 2, width * 4), nn.ReLU(), nn.Linear(width * 4, width)
        )
        self.queries = nn.Parameter(tw.randn(queries, width))
        self.layers = nn.ModuleList(Layer(width, heads, hidden) for _ in range(layers))
        self.post_norm = nn.LayerNorm(width)

    @tw.fusion()
    def forward(self, features: tw.Tensor, mask: tw.Tensor) -> tuple[tw.Tensor, tw.Tensor]:
        """From (batch, cameras, channels, height, width) to each layer's queries, and the keys."""
        batch, cameras, channels, height, width = features.shape

        def as_rows(maps: tw.Tensor) -> tw.Tensor:
            return maps.permute(0, 1, 3, 4, 2).flatten(1, 3).to(tw.TILE, features.dtype)

        values = as_rows(features)
        keys = values + self.adapt(as_rows(sine_encoding(mask, channels // 2)))
        places = self.queries.expand(batch, -1, -1)
        x, outputs = tw.zeros_like(places), []
        for layer in self.layers:
            x = layer(x, places, keys, values, mask.flatten(1))
            outputs.append(self.post_norm(x))
        maps = keys.reshape(batch, cameras, height, width, channels).permute(0, 1, 4, 2, 3)
        return tw.stack(outputs), maps


def random_inputs(shape: tuple[int, ...] = (1, 6, 256, 20, 50)) -> tuple[tw.Tensor, tw.Tensor]:
    """Features, and a mask that hides the last rows and columns of every other camera."""
    mask = tw.zeros(shape[:2] + shape[3:], dtype=tw.bool)
    mask[:, 1::2, -2:] = mask[:, 1::2, :, -3:] = True
    return tw.randn(shape), mask


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=tw.Device, default="cpu")
    device = parser.parse_args().device
    import petr_in_torch
    import torch

    tw.manual_seed(0)
    model, twin, inputs = Petr().to(tw.TILE, device), petr_in_torch.Petr(), random_inputs()
    model.load_state_dict(twin.state_dict())
    with tw.no_grad(), torch.no_grad():
        start = time.perf_counter()
        found = [it.to("cpu") for it in model(*(it.to(device) for it in inputs))]
        print(f"Tilewise: {time.perf_counter() - start:.2f} s")
        expected = twin(*map(torch.from_dlpack, inputs))
    for ours, theirs in zip(found, expected, strict=True):
        error = float((ours - tw.asarray(theirs)).abs().max())
        print(f"{list(ours.shape)}: at most {error:.1e} from PyTorch")
        if not error < 1e-4:
            raise SystemExit("The results differ.")


if __name__ == "__main__":
    main()
