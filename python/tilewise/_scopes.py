"""Settings that hold for one thread inside a `with` block."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import wraps
from inspect import isgeneratorfunction
from typing import Any, TypeVar, cast

from ._native import _FusionScope, _set_grad_enabled

Function = TypeVar("Function", bound=Callable[..., Any])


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


class _GradMode:
    """A `with` block that may be used again, or a decorator of a function or a generator."""

    _mode: bool

    def __new__(cls, function: Any = None) -> Any:
        scope = super().__new__(cls)
        return scope if function is None else scope(function)

    def __enter__(self) -> None:
        vars(self).setdefault("before", []).append(_set_grad_enabled(self._mode))

    def __exit__(self, *error: object) -> None:
        _set_grad_enabled(vars(self)["before"].pop())

    def __call__(self, function: Function) -> Function:
        def call(part: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            with set_grad_enabled(self._mode):
                return part(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Any:
            # The caller's own mode holds while the generator waits.
            with closing(function(*args, **kwargs)) as generator:
                sent = None
                while True:
                    try:
                        value = call(generator.send, sent)
                    except StopIteration as stop:
                        return stop.value
                    sent = yield value

        def run(*args: Any, **kwargs: Any) -> Any:
            return call(function, *args, **kwargs)

        return cast(Function, wraps(function)(generate if isgeneratorfunction(function) else run))


class no_grad(_GradMode):
    """Records none of this thread's ops, in a `with` block or a decorated function."""

    _mode = False


class enable_grad(_GradMode):
    """Records ops again inside `no_grad`."""

    _mode = True
