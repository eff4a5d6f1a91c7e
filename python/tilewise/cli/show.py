"""`tilewise show`."""

import re
from pathlib import Path

import tilewise as tw

from .._picture import picture


def _sizes_of(text: str) -> list[int]:
    """From "3,40,70", "3x40x70" or "[3, 40, 70]"."""
    words = re.split(r"[\s,x\u00d7]+", text.lower().strip("()[] ,"))
    if not all(word.isdecimal() and int(word) < 2**63 for word in words):
        raise ValueError(f"{text!r} is not a shape, such as 3x40x70")
    return [int(word) for word in words]


def _tile_of(text: str) -> tw.Layout:
    sizes = _sizes_of(text)
    if len(sizes) != 2:
        raise ValueError(f"{text!r} is not a tile, such as 32x32")
    return tw.Tile(sizes[0], sizes[1])


def show(shape: str, tile: str, output: Path | None, overwrite: bool) -> None:
    svg = picture(tw.empty((), layout=_tile_of(tile)).expand(_sizes_of(shape)))
    if output is None:
        print(svg)
        return
    if output.suffix.lower() != ".svg":
        raise ValueError(f"the picture is an SVG, so the name of {output} must end in .svg")
    if output.exists() and not overwrite:
        raise FileExistsError(f"{output} exists; --overwrite replaces it")
    output.write_text(svg, encoding="utf-8")
