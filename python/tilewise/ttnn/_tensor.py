"""TT-NN's tensor: one of Tilewise's, with a device and a memory config to report.

On a mesh it is a tensor for each device, and its shape and other facts are those of one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import tilewise as tw

from .._arrays import cast_exactly
from . import _truths
from ._memory import DRAM_MEMORY_CONFIG, MemoryConfig, TensorSpec
from ._op import Common
from ._per_device import Joinable, per_device
from .device import Device
from .types import (
    ROW_MAJOR_LAYOUT,
    TILE_LAYOUT,
    DataType,
    Layout,
    Shape,
    Sizes,
    StorageType,
    Tile,
    core_layout,
)

if TYPE_CHECKING:
    from ._mappers import CppMeshToTensor


def _operator(
    function: Callable[[Any, Any], tw.Tensor], reflected: bool = False
) -> Callable[[Tensor, Any], Tensor]:
    is_test = function in _truths.OF_TWO
    if reflected:
        return per_device(lambda self, other: self.combine(function, other, self, None, is_test))
    return per_device(lambda self, other: self.combine(function, self, other, None, is_test))


class Tensor(Joinable):
    """From a torch tensor or an array, or as `Tensor(values, shape, data_type, layout, ...)`."""

    _parts: dict[int, Tensor] | None
    _device: Device | None
    _memory: MemoryConfig
    # After `pad`: all of the padded buffer, whose corner the core is.
    _padded: tw.Tensor | None = None

    def __init__(self, tensor: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(tensor, list | tuple):
            self._from_list(tensor, *args, **kwargs)
        else:
            self._from_array(tensor, *args, **kwargs)

    def _from_list(
        self,
        data: Any,
        shape: Sizes,
        data_type: DataType,
        layout: Layout,
        *rest: Any,
        **options: Any,
    ) -> None:
        kinds = {Device: "device", MemoryConfig: "mem_config", Tile: "tile"}
        options |= {kinds.get(type(it), "pad_value"): it for it in rest if it is not None}
        options.setdefault("mem_config", options.pop("memory_config", None))
        self._from_array(tw.tensor(data).reshape(list(shape)), data_type, layout=layout, **options)

    def _from_array(
        self,
        tensor: Any,
        data_type: DataType | None = None,
        device: Device | None = None,
        layout: Layout | None = None,
        mem_config: MemoryConfig | None = None,
        tile: Tile | None = None,
        cq_id: Any = None,
        pad_value: float | None = None,
    ) -> None:
        source = tensor.core if isinstance(tensor, Tensor) else tw.asarray(tensor).detach()
        dtype = DataType.of(source.dtype) if data_type is None else core_checked(data_type)
        usual = (
            Layout.TILE if dtype.core.is_block_float or source.layout.is_tiled else Layout.ROW_MAJOR
        )
        try:
            core = cast_exactly(source, dtype.core, core_layout(layout or usual, tile), pad_value)
        except ValueError as error:
            if data_type is None and dtype is DataType.UINT32 and "does not fit" in str(error):
                raise ValueError(f"{error}, TT-NN's default for int64; name a dtype") from None
            raise
        # As on the card, only a tensor on the host shares the array's memory.
        self._place(core.clone() if device and core is source else core, device, mem_config)

    def _place(self, core: tw.Tensor, device: Device | None, memory: MemoryConfig | None) -> None:
        if device is not None and not isinstance(device, Device):
            raise TypeError(f"{device!r} is not a device; ttnn.open_device gives one")
        self._device = device
        self._memory = DRAM_MEMORY_CONFIG if memory is None else _memory_checked(memory)
        if device is None or device._parts is None:
            self.core = core
        else:
            self._parts = Tensor.wrap(core).to(device, memory)._parts

    @staticmethod
    def _joined(parts: dict[int, Tensor]) -> Tensor:
        first = next(iter(parts.values()))
        tensor = Tensor.__new__(Tensor)
        tensor._parts, tensor._memory = parts, first._memory
        tensor._device = first._device and first._device._mesh
        Joinable.any_is_spread = True
        return tensor

    def _shards(self) -> dict[int, Tensor]:
        return self._parts or {0: self}

    @property
    def _first(self) -> Tensor:
        return next(iter(self._parts.values())) if self._parts else self

    @staticmethod
    def wrap(
        core: tw.Tensor, device: Device | None = None, memory: MemoryConfig | None = None
    ) -> Tensor:
        """A TT-NN tensor that is `core`, without a copy. Each device of a mesh gets a copy."""
        tensor = Tensor.__new__(Tensor)
        tensor._place(core, device, memory)
        return tensor

    @cached_property
    def core(self) -> tw.Tensor:
        """The Tilewise tensor."""
        # A tensor that has one holds it as a plain attribute, which hides this method.
        if self._parts is not None:
            raise RuntimeError(
                f"the tensor has {len(self._parts)} shards on a mesh; join them with a "
                "mesh_composer, or take them apart with ttnn.get_device_tensors"
            )
        raise RuntimeError("the tensor is not allocated: it was given to ttnn.deallocate")

    def result(
        self,
        value: tw.Tensor,
        common: Common | None = None,
        out: Tensor | None = None,
        pad_value: float | None = None,
        layout: tw.Layout | None = None,
        promotes: bool = False,
    ) -> Tensor:
        """`value` as an op on this tensor returns it: in `out`, or else apart from this tensor.

        If the op `promotes`, floats that it makes from integers stay floats.
        """
        asked, memory = None, self._memory
        if common:
            out, asked = out or common.get("output_tensor"), common.get("dtype")
            memory = _memory_checked(common.get("memory_config") or memory)
        if out is not None:
            return out.assign(value)
        own = self.core
        dtype = core_checked(asked).core if asked else own.dtype
        differs = dtype is not value.dtype or layout is not None
        if differs and not asked:
            if dtype.is_block_float and not (layout or value.layout).is_tiled:
                dtype = tw.bfloat16
            elif promotes and value.dtype.is_floating_point and not dtype.is_floating_point:
                dtype, differs = value.dtype, False
        if differs or (pad_value is not None and pad_value != value.pad_value):
            is_tiled = (layout or value.layout).is_tiled
            value = _cast(value, dtype, layout, pad_value if is_tiled else None)
        tensor = Tensor.__new__(Tensor)
        tensor.core = value.clone() if value._shares_storage(own) else value
        tensor._device, tensor._memory = self._device, memory
        return tensor

    def operand(self, common: Common, out: Tensor | None = None) -> tw.Tensor:
        """The core, widened if an op on it would round its result twice, or too coarsely."""
        core = self.core
        may_widen = common or out or core.dtype.is_block_float
        if may_widen and (dtype := self._unusual_dtype(common, out)) is not None:
            core = widened(core, dtype)
        return core

    def _unusual_dtype(self, common: Common | None, out: Tensor | None = None) -> tw.DType | None:
        """That of an op's result, unless it is this tensor's own and is not a block float."""
        dtype = own = self.core.dtype
        if common and not out:
            out, asked = common.get("output_tensor"), common.get("dtype")
            dtype = core_checked(asked).core if asked else own
        if out:
            dtype = out.core.dtype
        return None if dtype is own and not own.is_block_float else dtype

    def check_fits(self, value: tw.Tensor) -> None:
        if [n for n in value.shape if n != 1] != [n for n in self.shape if n != 1]:
            raise ValueError(
                f"a result of shape {list(value.shape)} does not fit the output {self.shape}"
            )

    def assign(self, value: tw.Tensor) -> Tensor:
        """Writes a result to this preallocated tensor, whose dims of size 1 may differ."""
        if self._is_shared:
            raise ValueError("the inputs are on a mesh, so the output must be too")
        if value is self.core:
            return self
        self.check_fits(value)
        if not self.core.dtype.is_floating_point:
            value = _cast(value, self.core.dtype)
        self.core.copy_(value.reshape(self.core.shape))
        return self

    def combine(
        self,
        function: Callable[[Any, Any], tw.Tensor],
        a: Any,
        b: Any,
        common: Common | None = None,
        is_test: bool = False,
    ) -> Tensor:
        """An op on two tensors or numbers, of which this is the first tensor.

        An integer must fit the result, unless the op only tests it.
        """
        own = self.core
        x, y = own if a is self else core_of(a), own if b is self else core_of(b)
        may_widen = common or own.dtype.is_block_float
        if may_widen and (dtype := self._unusual_dtype(common)) is not None:
            x, y = widened(x, dtype), widened(y, dtype)
        value = function(x, y)
        if isinstance(a, int) and not is_test:
            _require_fit(a, value.dtype)
        if isinstance(b, int) and not is_test:
            _require_fit(b, value.dtype)
        return self.result(value, common, promotes=True)

    def with_padding(self) -> tw.Tensor:
        """The values of the padded shape."""
        if self._padded is not None:
            return self._padded
        core = self.core.reshape(list(self.shape.to_rank(len(self.padded_shape))))
        amounts = [
            padded - size for padded, size in zip(self.padded_shape, core.shape, strict=True)
        ]
        return tw.pad(
            core, [it for amount in amounts[::-1] for it in (0, amount)], value=self.core.pad_value
        )

    def converted(
        self,
        convert: Callable[[tw.Tensor], tw.Tensor],
        device: Device | None,
        memory: MemoryConfig | None,
    ) -> Tensor:
        """The same values, and the same padding, in another form or place."""
        if convert is tw.Tensor.detach and memory is not self._memory and memory != self._memory:
            convert = tw.clone
        if self._padded is None:
            return Tensor.wrap(convert(self.core), device, memory)
        return self._cornered(convert(self._padded), device, memory)

    def _cornered(
        self, padded: tw.Tensor, device: Device | None, memory: MemoryConfig | None
    ) -> Tensor:
        sizes = self.shape.to_rank(padded.ndim)
        tensor = Tensor.wrap(
            padded[tuple(map(slice, sizes))].reshape(self.core.shape), device, memory
        )
        tensor._padded = padded
        return tensor

    @property
    def shape(self) -> Shape:
        return Shape(self._first.core.shape)

    @property
    def padded_shape(self) -> Shape:
        first = self._first
        return Shape((first.core if first._padded is None else first._padded).padded_shape)

    @property
    def dtype(self) -> DataType:
        return DataType.of(self._first.core.dtype)

    @property
    def layout(self) -> Layout:
        return TILE_LAYOUT if self._first.core.layout.is_tiled else ROW_MAJOR_LAYOUT

    @property
    def tile(self) -> Tile:
        layout = self._first.core.layout
        return Tile((layout.height, layout.width), layout.transpose) if layout.is_tiled else Tile()

    @property
    def spec(self) -> TensorSpec:
        spec = TensorSpec(self.shape, self.dtype, self.layout, self._memory.buffer_type, self.tile)
        spec.memory_config = self._memory
        return spec

    def get_dtype(self) -> DataType:
        return self.dtype

    def get_layout(self) -> Layout:
        return self.layout

    def get_tile(self) -> Tile:
        return self.tile

    def volume(self) -> int:
        """With the padding."""
        return math.prod(self.padded_shape)

    def logical_volume(self) -> int:
        return self._first.core.numel()

    def element_size(self) -> int:
        return self._first.core.element_size()

    def device(self) -> Device | None:
        return self._device

    def memory_config(self) -> MemoryConfig:
        return self._memory

    def storage_type(self) -> StorageType:
        return StorageType.DEVICE if self._device else StorageType.HOST

    def is_sharded(self) -> bool:
        return self._memory.is_sharded()

    def is_allocated(self) -> bool:
        return "core" in vars(self._first)

    def deallocate(self, force: bool = False) -> None:
        for shard in self._shards().values():
            vars(shard).pop("core", None)
            shard._padded = None

    @per_device
    def to(
        self, target: Device | Layout, mem_config: MemoryConfig | None = None, cq_id: Any = None
    ) -> Tensor:
        if isinstance(target, Device) and target._parts is not None:
            return self._joined({at: self.to(it, mem_config) for at, it in target._parts.items()})
        if isinstance(target, Device):
            move = tw.Tensor.detach if self._device is target else tw.clone
            return self.converted(move, target, mem_config or self._memory)
        layout = self.core.layout if target is self.layout else core_layout(target)
        return self.converted(lambda core: core.to(layout), self._device, self._memory)

    @per_device
    def cpu(self, blocking: bool = True, cq_id: Any = None) -> Tensor:
        return self.converted(tw.clone if self._device else tw.Tensor.detach, None, self._memory)

    @per_device
    def pad(
        self, output_tensor_shape: Sizes, input_tensor_start: Sizes, pad_value: float
    ) -> Tensor:
        """Only the padded shape grows."""
        places = zip(output_tensor_shape, input_tensor_start, self.padded_shape, strict=True)
        amounts = [(start, end - start - size) for end, start, size in places]
        if min(map(min, amounts)) < 0:
            raise ValueError(f"pad: {self.padded_shape} does not fit {list(output_tensor_shape)}")
        padded = tw.pad(self.with_padding(), sum(amounts[::-1], ()), value=pad_value)
        return self._cornered(padded, self._device, self._memory)

    @per_device
    def unpad(self, output_tensor_start: Sizes, output_tensor_end: Sizes) -> Tensor:
        """A part of the padded shape. The end is left out."""
        if any(end > size for end, size in zip(output_tensor_end, self.padded_shape, strict=True)):
            raise IndexError(f"unpad: {list(output_tensor_end)} is beyond {self.padded_shape}")
        return self.result(
            self.with_padding()[tuple(map(slice, output_tensor_start, output_tensor_end))]
        )

    @per_device
    def pad_to_tile(self, pad_value: float) -> Tensor:
        return self.converted(lambda core: core.pad_to_tile(pad_value), self._device, self._memory)

    @per_device
    def unpad_from_tile(self, output_tensor_shape: Sizes) -> Tensor:
        whole = self.core if self._padded is None else self._padded
        return self.result(whole.unpad_from_tile(list(output_tensor_shape)))

    @per_device
    def reshape(self, *shape: Any) -> Tensor:
        sizes = shape[0] if shape and isinstance(shape[0], Iterable) else shape
        return self.result(self.core.reshape(list(sizes)))

    def item(self) -> Any:
        return self.core.item()

    def to_list(self) -> Any:
        return self.core.tolist()

    def to_numpy(self) -> Any:
        return plain_copy(self.core).numpy()

    def to_torch(self, mesh_composer: CppMeshToTensor | None = None) -> Any:
        import torch

        if mesh_composer is not None:
            return torch.from_dlpack(mesh_composer._compose(self).to(tw.ROW_MAJOR))
        whole = self._first if len(self._shards()) == 1 else self
        return torch.from_dlpack(plain_copy(whole.core))

    def to_torch_with_padded_shape(self) -> Any:
        return Tensor.wrap(self.with_padding()).to_torch()

    @per_device
    def __getitem__(self, key: Any) -> Tensor:
        return self.result(self.core[key])

    def __repr__(self) -> str:
        if not self.is_allocated():
            return "ttnn.Tensor(not allocated)"
        return "\n".join(f"ttnn.{it.core!r}" for it in self._shards().values())

    def __hash__(self) -> int:
        return id(self)

    __add__, __radd__ = _operator(tw.add), _operator(tw.add, reflected=True)
    __sub__, __rsub__ = _operator(tw.sub), _operator(tw.sub, reflected=True)
    __mul__, __rmul__ = _operator(tw.mul), _operator(tw.mul, reflected=True)
    __truediv__, __rtruediv__ = _operator(tw.div), _operator(tw.div, reflected=True)
    __lt__, __le__ = _operator(_truths.lt), _operator(_truths.le)
    __gt__, __ge__ = _operator(_truths.gt), _operator(_truths.ge)
    _equals, _differs = _operator(_truths.eq), _operator(_truths.ne)

    def __eq__(self, other: object) -> Tensor:  # type: ignore[override]
        return self._equals(other) if isinstance(other, (Tensor, int, float)) else NotImplemented

    def __ne__(self, other: object) -> Tensor:  # type: ignore[override]
        return self._differs(other) if isinstance(other, (Tensor, int, float)) else NotImplemented

    @per_device
    def __neg__(self) -> Tensor:
        return self.result(-self.core)

    @per_device
    def __matmul__(self, other: Tensor) -> Tensor:
        return self.result(tw.matmul(*alike(self.operand({}), other.core)))


def core_checked(dtype: DataType) -> DataType:
    if not isinstance(dtype, DataType):
        raise TypeError(f"{dtype!r} is not a TT-NN dtype, such as ttnn.bfloat16")
    return dtype


def _memory_checked(memory: MemoryConfig) -> MemoryConfig:
    if not isinstance(memory, MemoryConfig):
        raise TypeError(f"{memory!r} is not a memory config, such as ttnn.L1_MEMORY_CONFIG")
    return memory


def _cast(
    value: tw.Tensor,
    dtype: tw.DType,
    layout: tw.Layout | None = None,
    pad_value: float | None = None,
) -> tw.Tensor:
    """`cast_exactly`, without a search of the values if they are bools, which always fit."""
    if value.dtype is tw.bool:
        return value.to(dtype=dtype, layout=layout, pad_value=pad_value)
    return cast_exactly(value, dtype, layout, pad_value)


@lru_cache(maxsize=256)
def _require_fit(number: int, dtype: tw.DType) -> None:
    """Tilewise, like PyTorch, would let a number wrap round in an op on integers."""
    if not dtype.is_floating_point:
        cast_exactly(tw.tensor(number), dtype)


def core_of(value: Any) -> Any:
    """Numbers and None stay as they are."""
    if isinstance(value, Tensor):
        return value.core
    if hasattr(value, "__dlpack__") and not isinstance(value, tw.Tensor):
        raise TypeError(f"{type(value)} is not a ttnn tensor; ttnn.from_torch makes one")
    return value


def unpacked(core: tw.Tensor) -> tw.Tensor:
    """Block floats as float32, so that the steps of one op do not each quantize."""
    return core.float() if core.dtype.is_block_float else core


def widened(value: Any, result: tw.DType | None) -> Any:
    """An operand in a dtype that leaves the rounding to a cast to `result`. Numbers stay."""
    if result is None or not isinstance(value, tw.Tensor):
        return value
    if value.dtype.is_block_float:
        return value.to(tw.bfloat16 if result is tw.bfloat16 else tw.float32)
    is_finer = result is tw.float32 or result.is_block_float
    return value.float() if is_finer and value.dtype.is_floating_point else value


def plain_copy(core: tw.Tensor) -> tw.Tensor:
    return core.to(tw.ROW_MAJOR, tw.float32 if core.dtype.is_block_float else core.dtype, copy=True)


def alike(a: tw.Tensor, b: tw.Tensor) -> tuple[tw.Tensor, tw.Tensor]:
    """The operands of a product, which on the card may differ in dtype."""
    if a.dtype is b.dtype or a.dtype.is_block_float or b.dtype.is_block_float:
        return a, b
    dtype = tw.promote_types(a.dtype, b.dtype)
    return a.to(dtype), b.to(dtype)
