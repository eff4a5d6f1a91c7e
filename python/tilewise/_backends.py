"""Listing and choosing backends. PyTorch is imported only when its backend is chosen."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Literal, overload

from ._native import _backends, _BackendScope, _unusable_backends


@overload
def backends(reasons: Literal[False] = False) -> list[str]: ...
@overload
def backends(reasons: Literal[True]) -> dict[str, str | None]: ...
def backends(reasons: bool = False) -> list[str] | dict[str, str | None]:
    """The names of the backends that are usable here.

    With `reasons`, a dict of all backends: None for those, and for the others why they are not.
    """
    found: dict[str, str | None] = {**dict.fromkeys(_backends()), **_unusable_backends()}
    if found["torch"] is not None and "torch" not in sys.modules:
        found["torch"] = None if find_spec("torch") else "PyTorch is not installed"
    found = dict(sorted(found.items()))
    return found if reasons else [name for name, reason in found.items() if reason is None]


@contextmanager
def backend(name: str) -> Iterator[None]:
    """Runs this thread's ops on one of `backends()` inside a `with` block.

    With "cuda", new tensors are made on the first GPU.
    """
    if name == "torch":
        if not find_spec("torch"):
            raise ValueError("backend: 'torch' is not usable: PyTorch is not installed")
        import_module("torch")
    with closing(_BackendScope(name)):
        yield
