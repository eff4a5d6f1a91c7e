"""What petr.py is checked against: the same model in PyTorch, with sequences first."""

import math
from typing import Any

import torch
from torch import nn


def sine_encoding(mask: Any, features: int) -> Any:
    exponents = 2 * torch.div(torch.arange(features), 2, rounding_mode="floor") / features
    seen = 1 - mask.int()
    cameras, rows, columns = (seen.cumsum(dim, dtype=torch.float32) for dim in (1, 2, 3))
    parts = []
    for place, last in [
        (cameras, cameras[:, -1:]),
        (rows, rows[:, :, -1:]),
        (columns, columns[..., -1:]),
    ]:
        angles = (place / (last + 1e-6) * (2 * math.pi)).unsqueeze(-1) / 10_000**exponents
        parts += [angles[..., 0::2].sin(), angles[..., 1::2].cos()]
    return torch.cat(parts, 4).permute(0, 1, 4, 2, 3)


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.self_attention = nn.MultiheadAttention(width, heads)
        self.cross_attention = nn.MultiheadAttention(width, heads)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, width)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))

    def forward(self, x: Any, places: Any, keys: Any, values: Any, mask: Any) -> Any:
        placed = x + places
        x = self.norms[0](x + self.self_attention(placed, placed, x, need_weights=False)[0])
        x = self.norms[1](x + self.cross_attention(x + places, keys, values, mask, False)[0])
        return self.norms[2](x + self.feed_forward(x))


class Petr(nn.Module):  # type: ignore[misc]
    def __init__(
        self,
        width: int = 256,
        heads: int = 8,
        hidden: int = 2048,
        layers: int = 6,
        queries: int = 900,
    ) -> None:
        super().__init__()
        self.adapt = nn.Sequential(
            nn.Linear(width * 3 // 2, width * 4), nn.ReLU(inplace=True), nn.Linear(width * 4, width)
        )
        self.queries = nn.Parameter(torch.randn(queries, width))
        self.layers = nn.ModuleList(Layer(width, heads, hidden) for _ in range(layers))
        self.post_norm = nn.LayerNorm(width)

    def forward(self, features: Any, mask: Any) -> tuple[Any, Any]:
        batch, cameras, channels, height, width = features.shape
        values = features.permute(1, 3, 4, 0, 2).reshape(-1, batch, channels)
        encoding = sine_encoding(mask, channels // 2).permute(1, 3, 4, 0, 2).flatten(0, 2)
        keys = values + self.adapt(encoding)
        places = self.queries.unsqueeze(1).repeat(1, batch, 1)
        x, outputs = torch.zeros_like(places), []
        for layer in self.layers:
            x = layer(x, places, keys, values, mask.view(batch, -1))
            outputs.append(self.post_norm(x))
        maps = keys.reshape(cameras, height, width, batch, channels).permute(3, 0, 4, 1, 2)
        return torch.stack(outputs).transpose(1, 2), maps
