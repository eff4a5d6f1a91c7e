"""Pickles. Stored pickles name the `restore_*` functions, so their names and arguments are fixed.

A tensor is stored as its logical values in row-major order, without padding.
"""

import copyreg
from typing import Any

from ._native import ROW_MAJOR, Device, DType, Layout, Parameter, Tensor, Tile, frombuffer

_Reduced = tuple[Any, tuple[Any, ...]]


def restore_dtype(name: str) -> DType:
    return DType[name]


def restore_layout(height: int, width: int, transpose: bool) -> Layout:
    return ROW_MAJOR if width == 1 else Tile(height, width, transpose)


def restore_device(name: str) -> Device:
    return Device(name)


def restore_tensor(
    values: bytes,
    shape: tuple[int, ...],
    dtype: DType,
    layout: Layout,
    pad_value: float,
    padded_to_tile: bool,
) -> Tensor:
    borrowed = frombuffer(values, shape, dtype)
    if padded_to_tile:
        return borrowed.pad_to_tile(pad_value)
    return borrowed.to(layout, pad_value=pad_value) if layout.is_tiled else borrowed.clone()


def restore_packed(values: Tensor, dtype: DType, pad_value: float) -> Tensor:
    return values.to(dtype, pad_value=pad_value)


def restore_moved(values: Tensor, device: Device) -> Tensor:
    return values.to(device)


def restore_leaf(values: Tensor, requires_grad: bool, is_parameter: bool) -> Tensor:
    return (
        Parameter(values, requires_grad) if is_parameter else values.requires_grad_(requires_grad)
    )


def _reduce_tensor(x: Tensor) -> _Reduced:
    if x.requires_grad or isinstance(x, Parameter):
        return restore_leaf, (x.detach(), x.requires_grad, isinstance(x, Parameter))
    if x.device != "cpu":
        return restore_moved, (x.to("cpu"), x.device)
    if x.dtype.is_block_float:
        # Blocks that a view has regrouped could not be packed again without loss.
        exact = x.to(DType.bfloat16)
        is_intact = exact.to(x.dtype).to(DType.bfloat16).tobytes() == exact.tobytes()
        return restore_packed, (exact, x.dtype if is_intact else exact.dtype, x.pad_value)
    values = x[...].to(ROW_MAJOR).tobytes()
    facts = tuple(x.shape), x.dtype, x.layout, x.pad_value, x._padded_to_tile
    return restore_tensor, (values, *facts)


def register() -> None:
    copyreg.pickle(DType, lambda dtype: (restore_dtype, (dtype.name,)))
    copyreg.pickle(Layout, lambda it: (restore_layout, (it.height, it.width, it.transpose)))
    copyreg.pickle(Device, lambda device: (restore_device, (str(device),)))
    copyreg.pickle(Tensor, _reduce_tensor)
    copyreg.pickle(Parameter, _reduce_tensor)
