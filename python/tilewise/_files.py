"""Tensors in files."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from ._arrays import as_tensors
from ._native import Tensor, _load_safetensors, _save_safetensors

Path = str | PathLike[str]


def load(path: Path) -> dict[str, Tensor]:
    """The tensors of a safetensors file, by name.

    It maps the file and reads only its header. Writes to the tensors do not reach the file.
    """
    return _load_safetensors(path)[0]


def load_metadata(path: Path) -> dict[str, str]:
    """The text that was saved beside the tensors of a safetensors file."""
    return _load_safetensors(path)[1]


def save(path: Path, data: Mapping[str, Any], metadata: Mapping[str, str] | None = None) -> None:
    """Writes the logical values of named tensors or arrays as a safetensors file.

    `path` is replaced in one step once all is on the disk, so tensors that were loaded from it keep
    their values.
    """
    if not isinstance(path, str | PathLike):
        raise TypeError(f"save: the path comes first, not a {type(path).__name__}")
    for key, value in (metadata or {}).items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError(f"save: metadata maps strings to strings, not {key!r} to {value!r}")
    _save_safetensors(path, as_tensors("save", data), metadata or {})
