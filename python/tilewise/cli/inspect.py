"""`tilewise inspect`."""

import json
import math
from pathlib import Path
from typing import Any

import tilewise as tw

from .checkpoints import printable, read_checkpoint, stored_as


def _facts(name: str, tensor: tw.Tensor, dtype: tw.DType | None, as_stored: bool) -> dict[str, Any]:
    """A tensor of a safetensors file is counted as `convert` would write it."""
    dtype = stored_as(tensor.dtype, dtype or (tensor.dtype if as_stored else tw.bfloat16))
    layout = (
        tensor.layout
        if as_stored and (tensor.layout.is_tiled or not dtype.is_block_float)
        else tw.TILE
    )
    form = tw.empty((), dtype=dtype, layout=layout).expand(tensor.shape)
    elements = math.prod(form.padded_shape)
    return {
        "name": name,
        "dtype": dtype.name.rstrip("_"),
        "layout": repr(layout).removeprefix("tilewise."),
        "shape": list(form.shape),
        "padded_shape": list(form.padded_shape),
        "bytes": form.nbytes,
        "padding": 1 - form.numel() / elements if elements else 0.0,
    }


def inspect(source: Path, dtype: tw.DType | None, as_json: bool) -> None:
    checkpoint = read_checkpoint(source)
    rows = [
        _facts(name, it, dtype, checkpoint.is_tensorbin) for name, it in checkpoint.tensors.items()
    ]
    size = sum(row["bytes"] for row in rows)
    padding = sum(row["bytes"] * row["padding"] for row in rows) / size if size else 0.0
    if as_json:
        print(json.dumps({"tensors": rows, "bytes": size, "padding": padding}, indent=1))
        return
    table = [["name", "dtype", "layout", "shape", "padded", "bytes", "padding"]]
    for row in rows:
        *words, count, share = row.values()
        table.append([*(printable(str(it)) for it in words), f"{count:,}", f"{share:.1%}"])
    table.append([f"{len(rows)} tensors", "", "", "", "", f"{size:,}", f"{padding:.1%}"])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        print(
            "  ".join(
                f"{cell:{side}{width}}"
                for cell, side, width in zip(line, "<<<<<>>", widths, strict=True)
            )
        )
