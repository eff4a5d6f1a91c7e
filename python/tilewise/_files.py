"""Tensors in files."""

import os
from collections.abc import Mapping
from typing import Any

from . import _native
from ._arrays import as_tensors, asarray

Path = str | os.PathLike[str]


def is_tensorbin(path: Path) -> bool:
    return os.fspath(path).lower().endswith(".tensorbin")


def load(path: Path) -> Any:
    """The tensor of a `.tensorbin` file, or else the tensors of a safetensors file, by name.

    It maps the file and reads only its header. Writes to the tensors do not reach the file.
    """
    return (
        _native._load_tensorbin(path) if is_tensorbin(path) else _native._load_safetensors(path)[0]
    )


def load_metadata(path: Path) -> dict[str, str]:
    """The text that was saved beside the tensors of a safetensors file."""
    return _native._load_safetensors(path)[1]


def save(path: Path, data: Any, metadata: Mapping[str, str] | None = None) -> None:
    """Writes one tensor, in its layout, to a `.tensorbin` file, or else a dict as safetensors.

    `path` is replaced in one step once all is on the disk, so tensors that were loaded from it keep
    their values.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"save: the path comes first, not a {type(path).__name__}")
    if is_tensorbin(path):
        if isinstance(data, Mapping) or metadata:
            raise TypeError("save: a .tensorbin file holds one tensor, with no name or metadata")
        _native._save_tensorbin(path, asarray(data))
        return
    for key, value in (metadata or {}).items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError(f"save: metadata maps strings to strings, not {key!r} to {value!r}")
    _native._save_safetensors(path, as_tensors("save", data), metadata or {}, {})
