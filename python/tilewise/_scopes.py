"""Settings that hold for one thread inside a `with` block."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from ._native import _BackendScope, _FusionScope, _set_grad_enabled


@contextmanager
def backend(name: str) -> Iterator[None]:
    """Runs this thread's ops on one of `backends()` inside a `with` block."""
    with closing(_BackendScope(name)):
        yield


@contextmanager
def fusion() -> Iterator[None]:
    """Runs chains of elementwise ops, and those after a norm or a product, in one pass.

    The results are those of the eager run, bit for bit, and can be read at any time.
    """
    with closing(_FusionScope()):
        yield


class set_grad_enabled(AbstractContextManager[None]):
    """Turns the recording of this thread's ops on or off: from now on, or for a `with` block."""

    def __init__(self, mode: bool) -> None:
        self._before = _set_grad_enabled(mode)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        _set_grad_enabled(self._before)


@contextmanager
def no_grad() -> Iterator[None]:
    """Records none of this thread's ops, in a `with` block or a decorated function."""
    with set_grad_enabled(False):
        yield


@contextmanager
def enable_grad() -> Iterator[None]:
    """Records ops again inside `no_grad`."""
    with set_grad_enabled(True):
        yield
