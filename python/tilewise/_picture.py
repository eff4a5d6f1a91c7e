"""How a tensor falls into tiles, faces and padding, as an SVG."""

import html
import math

from ._native import Tensor

_SCALE = 2.5
_GAP = 6
_LEFT, _TOP = 50, 62
_MOST_TILES = 8
_FILL = {"values": "#4f8fd6", "padding": "#f2d7a6"}


def _places(count: int, size: int) -> list[tuple[int, float]]:
    """The tiles that are drawn, and where. Those in the middle of a long dim are left out."""
    shown = list(range(count)) if count <= _MOST_TILES else [*range(_MOST_TILES - 2), count - 1]
    return [
        (tile, i * (size * _SCALE + _GAP) + (24 if tile > i else 0)) for i, tile in enumerate(shown)
    ]


def _box(x: float, y: float, width: float, height: float, style: str) -> str:
    size = f'width="{width * _SCALE:g}" height="{height * _SCALE:g}"'
    return f'<rect x="{x:g}" y="{y:g}" {size} {style}/>'


def _text(x: float, y: float, text: object, anchor: str = "start") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{html.escape(str(text))}</text>'


def _tile(x: float, y: float, width: int, height: int, columns: int, rows: int) -> list[str]:
    parts = [_box(x, y, width, height, f'fill="{_FILL["padding"]}"')]
    parts.append(_box(x, y, min(columns, width), min(rows, height), f'fill="{_FILL["values"]}"'))
    for top in range(0, height, 16):
        for left in range(0, width, 16):
            parts.append(
                _box(
                    x + left * _SCALE,
                    y + top * _SCALE,
                    16,
                    min(height, 16),
                    'fill="none" stroke="white"',
                )
            )
    return [*parts, _box(x, y, width, height, 'fill="none" stroke="#223"')]


def picture(tensor: Tensor) -> str:
    """One matrix of a tiled tensor."""
    height, width = tensor.layout.height, tensor.layout.width
    *batch, rows, columns = (1,) * (2 - tensor.ndim) + tensor.shape
    counts = -(-rows // height), -(-columns // width)
    down, across = _places(counts[0], height), _places(counts[1], width)
    padded = math.prod(tensor.padded_shape)
    lost = 1 - tensor.numel() / padded if padded else 0
    lines = [
        f"{list(tensor.shape)} is padded to {list(tensor.padded_shape)}: {lost:.1%} padding",
        f"{math.prod(batch)} x {counts[0]} x {counts[1]} tiles of {height}x{width}, "
        f"in faces of {min(height, 16)}x16",
    ]
    parts = [_text(8, 18 + 17 * i, line) for i, line in enumerate(lines)]
    parts += [_text(_LEFT + x, _TOP - 5, tile * width) for tile, x in across]
    for row, y in down:
        parts += [_text(_LEFT - 5, _TOP + y + 10, row * height, "end")] * (height >= 4)
        for column, x in across:
            parts += _tile(
                _LEFT + x, _TOP + y, width, height, columns - column * width, rows - row * height
            )
    right = _LEFT + (across[-1][1] if across else 0) + width * _SCALE
    bottom = _TOP + (down[-1][1] if down else 0) + height * _SCALE
    if counts[1] > _MOST_TILES:
        parts.append(_text(_LEFT + across[-1][1] - 15, _TOP + height * _SCALE / 2, "...", "middle"))
    if counts[0] > _MOST_TILES:
        parts.append(_text(_LEFT + width * _SCALE / 2, _TOP + down[-1][1] - 12, "...", "middle"))
    for i, (name, colour) in enumerate(_FILL.items()):
        parts += [
            _box(_LEFT + 80 * i, bottom + 12, 4, 4, f'fill="{colour}"'),
            _text(_LEFT + 80 * i + 15, bottom + 21, name),
        ]
    size = f'width="{max(right + 30, 7.5 * max(map(len, lines)) + 16):g}" height="{bottom + 32:g}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>"])


def _as_svg(tensor: Tensor) -> str | None:
    return picture(tensor) if tensor.layout.is_tiled else None


def _as_html(tensor: Tensor) -> str | None:
    svg = _as_svg(tensor)
    return svg and f"<pre>{html.escape(repr(tensor))}</pre>{svg}"


def register() -> None:
    """In a notebook, a tiled tensor shows its values and then its picture."""
    Tensor._repr_svg_, Tensor._repr_html_ = _as_svg, _as_html  # type: ignore[attr-defined]
