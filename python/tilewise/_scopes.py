"""Settings that hold for one thread inside a `with` block."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from ._native import _BackendScope


@contextmanager
def backend(name: str) -> Iterator[None]:
    """Runs this thread's ops on one of `backends()` inside a `with` block."""
    with closing(_BackendScope(name)):
        yield
