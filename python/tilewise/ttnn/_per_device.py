"""Runs a function of one device's tensors on each device of a mesh."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Divisible:
    """A tensor or a device. One that spans a mesh has a part for each row-major place in it."""

    _parts: dict[int, Any] | None = None

    def _part(self, place: int) -> Any:
        if self._parts is None and place == 0:
            return self
        if place not in (self._parts or ()):
            raise ValueError(f"{self!r} has nothing at place {place} of the mesh")
        return (self._parts or {})[place]


class Joinable(Divisible):
    """A tensor."""

    # Makes one from its parts.
    _joined: Callable[[dict[int, Any]], Any]
    _device: Any
    # Whether every device of a mesh has been given this one tensor, which none may then write to.
    _is_shared = False
    # Until a program makes a tensor on a mesh, no op needs to look for one.
    any_is_spread = False


def spread_among(values: Iterable[Any]) -> list[Joinable]:
    """The tensors on a mesh, those in lists too."""
    found = []
    for value in values:
        if isinstance(value, Joinable):
            if value._parts is not None:
                found.append(value)
        elif type(value) in (list, tuple) and value and type(value[0]) is not int:
            found += spread_among(value)
    return found


def per_device(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For methods and helpers. An op's own wrapper does the same."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        if Joinable.any_is_spread:
            return on_each_device(function, args, kwargs)
        return function(*args, **kwargs)

    return call


def on_each_device(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """A tensor that is on no mesh is given to each device as it is."""
    spread = spread_among((*args, *kwargs.values()) if kwargs else args)
    if not spread:
        return function(*args, **kwargs)
    meshes = {tuple(it._device.get_device_ids()) for it in spread if it._device}
    if len(meshes) > 1:
        raise ValueError(f"the tensors are on different meshes, of the devices {sorted(meshes)}")
    results = {
        place: function(*_at(place, args), **_at(place, kwargs))
        for place in min((it._parts or {} for it in spread), key=len)
    }
    return _join(results, spread)


def _at(place: int, value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_at(place, it) for it in value)
    if type(value) is dict:
        return {key: _at(place, it) for key, it in value.items()}
    if isinstance(value, Joinable) and value._parts is None:
        shared = copy.copy(value)
        shared._is_shared = True
        return shared
    return value._part(place) if isinstance(value, Divisible) else value


def _join(results: dict[int, Any], arguments: list[Joinable]) -> Any:
    """Of results that are not tensors, the first stands for all."""
    place, first = next(iter(results.items()))
    if type(first) in (list, tuple):
        columns = zip(*results.values(), strict=True)
        return type(first)(_join(dict(zip(results, it, strict=True)), arguments) for it in columns)
    if not isinstance(first, Joinable):
        return first
    written = [it for it in arguments if it._part(place) is first]
    return written[0] if written else first._joined(results)
