"""Listing and choosing backends. PyTorch is imported only when its backend is chosen."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from typing import Literal, overload

from ._native import _backends, _BackendScope, _unusable_backends


def _why_no_torch() -> str | None:
    """What the plug-in would find, from the package's records alone."""
    from importlib.metadata import PackageNotFoundError, version

    try:
        found = version("torch")
    except PackageNotFoundError:
        return "PyTorch is not installed"
    is_old = tuple(map(int, found.split(".")[:2])) < (2, 13)
    return f"PyTorch is {found}, and 2.13 is needed" if is_old else None


@overload
def backends(reasons: Literal[False] = False) -> list[str]: ...
@overload
def backends(reasons: Literal[True]) -> dict[str, str | None]: ...
def backends(reasons: bool = False) -> list[str] | dict[str, str | None]:
    """The names of the backends that are usable here.

    With `reasons`, a dict of all backends: None for those, and for the others why they are not.
    """
    found: dict[str, str | None] = {**dict.fromkeys(_backends()), **_unusable_backends()}
    # A plug-in that is there cannot find LibTorch until torch has been imported.
    if "LibTorch" in (found["torch"] or "") and "torch" not in sys.modules:
        found["torch"] = _why_no_torch()
    found = dict(sorted(found.items()))
    return found if reasons else [name for name, reason in found.items() if reason is None]


@contextmanager
def backend(name: str) -> Iterator[None]:
    """Runs this thread's ops on one of `backends()` inside a `with` block.

    With "cuda", or a device such as "cuda:1", new tensors are made on that GPU.
    """
    if name == "torch":
        if "torch" not in sys.modules and (reason := _why_no_torch()):
            raise ValueError(f"backend: 'torch' is not usable: {reason}")
        import_module("torch")
    with closing(_BackendScope(name)):
        yield
