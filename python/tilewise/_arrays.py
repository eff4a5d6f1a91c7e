"""Tensors from other libraries' arrays and from Python values.

NumPy is imported where it is first needed, because that takes most of the start of a command.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from ._native import Device, DType, Layout, Tensor, _borrow, default_device, is_grad_enabled

if TYPE_CHECKING:
    from numpy.typing import NDArray

_HOST = Device("cpu")
_NUMBERS = (bool, int, float)
_NESTED = (list, tuple, range)


@cache
def _numpy() -> Any:
    import numpy

    return numpy


def from_dlpack(source: Any) -> Tensor:
    """A tensor on the memory of any object that exports DLPack, without a copy."""
    if isinstance(source, Tensor):
        return source
    if isinstance(source, _numpy().ndarray):
        return _from_numpy(source)
    if hasattr(source, "resolve_neg"):
        # PyTorch refuses to export a tensor that tracks gradients, and drops a pending negation.
        source = source.detach().resolve_neg()
        if source.is_cuda:
            # It exports only from its current GPU.
            with sys.modules["torch"].cuda.device(source.device):
                return _borrow(source, *source.__dlpack_device__())
    place = source.__dlpack_device__() if hasattr(source, "__dlpack_device__") else ()
    return _borrow(source, *place)


def asarray(
    obj: Any,
    dtype: DType | None = None,
    layout: Layout | None = None,
    device: Device | str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor from a NumPy array, a torch tensor, any DLPack object, nested lists or a number.

    It borrows the memory where nothing has to be converted. Python floats become float32 and
    Python integers int64, unless `dtype` says otherwise. With `requires_grad` it is a new leaf,
    unless `obj` is a tensor that requires a gradient already.
    """
    if dtype is not None and not isinstance(dtype, DType):
        raise TypeError(f"asarray: {dtype!r} is not a Tilewise dtype, such as tilewise.float32")
    if hasattr(obj, "__dlpack__"):
        source = from_dlpack(obj)
    elif is_grad_enabled() and _holds_tracked(obj):
        raise TypeError("asarray: tensors in a list would lose their gradients; use stack")
    elif type(_first_leaf(obj)) in _NUMBERS:
        source = _from_numpy(_read_numbers(obj, dtype))
        if dtype is None and source.dtype is DType.float64:
            dtype = DType.float32
    else:
        source = _from_numpy(_numpy().asarray(obj))
    if device is None and source is not obj and (usual := default_device()) != _HOST:
        device = usual
    result = source.to(dtype=dtype, layout=layout, device=device)
    return (
        result.detach().requires_grad_() if requires_grad and not result.requires_grad else result
    )


def tensor(
    data: Any,
    dtype: DType | None = None,
    layout: Layout | None = None,
    device: Device | str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`asarray`, but the result never shares memory or history with `data`."""
    if isinstance(data, _NUMBERS + _NESTED):
        return asarray(data, dtype, layout, device, requires_grad)
    copy = asarray(data).detach().to(dtype=dtype, layout=layout, device=device, copy=True)
    return copy.requires_grad_(requires_grad)


def as_tensors(op: str, named: Mapping[str, Any]) -> dict[str, Tensor]:
    """Named arrays of any library as tensors, for the function `op`."""
    if not isinstance(named, Mapping):
        raise TypeError(f"{op}: expected a dict of tensors, not a {type(named).__name__}")
    for name, value in named.items():
        if not isinstance(name, str):
            raise TypeError(f"{op}: a name must be a string, not {name!r}")
        if not hasattr(value, "__dlpack__") and not isinstance(value, _numpy().generic):
            raise TypeError(f"{op}: {name!r} is a {type(value).__name__}, not a tensor or an array")
    return {name: asarray(value) for name, value in named.items()}


def cast_exactly(
    source: Tensor, dtype: DType, layout: Layout | None = None, pad_value: float | None = None
) -> Tensor:
    """`to`, but an integer that an integer dtype cannot hold is an error."""
    floats = source.dtype.is_floating_point or dtype.is_floating_point
    if not floats and dtype is not source.dtype and dtype is not DType.bool_ and source.numel():
        limits = _numpy().iinfo(dtype.name)
        for extreme in (source.min().item(), source.max().item()):
            if not limits.min <= extreme <= limits.max:
                raise ValueError(f"the integer {extreme} does not fit {dtype.name}")
    return source.to(dtype=dtype, layout=layout, pad_value=pad_value)


def _holds_tracked(obj: Any, depth: int = 0) -> bool:
    if not isinstance(obj, list | tuple) or depth > 32 or set(map(type, obj)) <= set(_NUMBERS):
        return isinstance(obj, Tensor) and obj.requires_grad
    return any(_holds_tracked(item, depth + 1) for item in obj if item is not obj)


def _first_leaf(obj: Any) -> Any:
    # The bound ends the search in a list that contains itself.
    for _ in range(64):
        if not isinstance(obj, _NESTED):
            break
        obj = obj[0] if obj else 0.0
    return obj


def _read_numbers(obj: Any, dtype: DType | None) -> Any:
    try:
        if dtype is not None and dtype is not DType.bool_ and not dtype.is_floating_point:
            return _numpy().array(obj, dtype=dtype.name)
        array = _numpy().array(obj)
        # NumPy holds integers beyond int64 as objects, or rounds them to floats.
        if array.dtype == object or (array.dtype == float and _numpy().any(array >= 2.0**63)):
            leaves = _numpy().array(obj, dtype=object).flat
            if all(isinstance(leaf, _NUMBERS) for leaf in leaves.copy()):
                whole = dtype is None and all(isinstance(leaf, int) for leaf in leaves)
                return _numpy().array(obj, dtype=_numpy().uint64 if whole else float)
    except (OverflowError, ValueError) as error:
        raise ValueError(f"asarray: {error}") from None
    return array


def _from_numpy(array: NDArray[Any]) -> Tensor:
    dtype = array.dtype
    if dtype.kind not in "fiub" or dtype.itemsize > 8:
        if dtype.name != "bfloat16":
            raise TypeError(f"asarray: Tilewise has no dtype for NumPy's {dtype}")
        return _from_numpy(array.view(_numpy().uint16)).view(DType.bfloat16)
    if not dtype.isnative or any(stride % dtype.itemsize for stride in array.strides):
        array = array.astype(dtype.newbyteorder("="), order="C")
    return _borrow(array)
