"""Tensors and training across the processes that `mpiexec` starts. Without it there is one.

All processes call each collective, in the same order. A result is a new tensor with no history, in
the layout and on the device of this process's input. If the calls disagree, or one has a bad
argument, all of them raise.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from types import TracebackType
from typing import ParamSpec, TypeVar

from . import _native
from ._native import Device, DType, Layout, Tensor
from .nn import Module

__all__ = [
    "DataParallel",
    "ReduceOp",
    "ShardedTensor",
    "all_gather",
    "all_reduce",
    "all_to_all",
    "barrier",
    "broadcast",
    "init",
    "rank",
    "reduce_scatter",
    "shard_sizes",
    "world_size",
]

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class ReduceOp:
    """PyTorch's names for the values of `op`."""

    SUM, AVG, PRODUCT, MAX, MIN = "sum", "mean", "prod", "max", "min"


@functools.cache
def init() -> None:
    """Joins the other processes. Every other function calls this if need be.

    From then on, an exception that nothing catches ends the whole job.
    """
    _native._init()
    if _native._world_size() == 1:
        return
    report = sys.excepthook

    def end_job(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        try:
            report(kind, error, trace)
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            _native._abort(1)

    sys.excepthook = end_job


def rank() -> int:
    """This process's number, from 0."""
    init()
    return _native._rank()


def world_size() -> int:
    init()
    return _native._world_size()


def shard_sizes(size: int, owners: int | None = None) -> tuple[int, ...]:
    """How a dim is shared among `owners`, by default the processes: as by `chunk`, then zeros."""
    return _native._shard_sizes(size, world_size() if owners is None else owners)


def _collective(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Tells the other processes of a call that fails before it gets to them."""

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        init()
        joined = _native._calls_joined()
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if _native._calls_joined() == joined:
                _native._refuse_call(function.__qualname__, str(error))
            raise

    return call


def _reduce_op(caller: str, op: str) -> _native._ReduceOp:
    if op not in (names := tuple(_native._ReduceOp.__members__)):
        raise TypeError(f"{caller}: op must be one of {names}, not {op!r}")
    return _native._ReduceOp[op]


def _tensor(caller: str, input: object) -> Tensor:
    if not isinstance(input, Tensor):
        kind = type(input).__name__
        raise TypeError(f"{caller}: it takes one tensor and returns its result, not a {kind}")
    return input


@_collective
def barrier() -> None:
    """Returns when all processes have called it."""
    _native._barrier()


@_collective
def broadcast(input: Tensor, src: int = 0) -> Tensor:
    """The values of process `src`. The other inputs give only their shape and dtype."""
    return _native._broadcast(_tensor("broadcast", input), src)


@_collective
def all_reduce(input: Tensor, op: str = "sum") -> Tensor:
    """The inputs combined in the order of the processes, in float32 or wider, and rounded once."""
    return _native._all_reduce(_tensor("all_reduce", input), _reduce_op("all_reduce", op))


@_collective
def all_gather(input: Tensor, dim: int = 0) -> Tensor:
    """The inputs joined along `dim`, in which their sizes may differ."""
    return _native._all_gather(_tensor("all_gather", input), dim)


@_collective
def reduce_scatter(
    input: Tensor, dim: int = 0, op: str = "sum", sizes: Sequence[int] | None = None
) -> Tensor:
    """This process's shard along `dim` of `all_reduce`'s result. `sizes` replaces `shard_sizes`."""
    return _native._reduce_scatter(
        _tensor("reduce_scatter", input), dim, _reduce_op("reduce_scatter", op), sizes
    )


@_collective
def all_to_all(
    input: Tensor, split_dim: int = 0, cat_dim: int = 0, sizes: Sequence[int] | None = None
) -> Tensor:
    """Sends shard `i` along `split_dim` to process `i`, and joins what arrives along `cat_dim`.

    The inputs may differ in `cat_dim`. `sizes` replaces `shard_sizes`; if the two dims are the
    same, each process may give its own.
    """
    return _native._all_to_all(_tensor("all_to_all", input), split_dim, cat_dim, sizes)


class ShardedTensor:
    """A tensor of which each process holds a range of one dim, or with `dim` None a whole copy.

    All processes call each method, but only `from_local` and `reshard` communicate.
    """

    def __init__(self, core: _native._ShardedTensor) -> None:
        if not isinstance(core, _native._ShardedTensor):
            raise TypeError("ShardedTensor: make one with from_local or from_whole")
        self._core = core

    @staticmethod
    @_collective
    def from_local(local: Tensor, dim: int | None) -> ShardedTensor:
        """Joins the processes' tensors, without a copy. Their sizes in `dim` may differ."""
        return ShardedTensor(_native._ShardedTensor.from_local(local, dim))

    @staticmethod
    def from_whole(whole: Tensor, dim: int | None) -> ShardedTensor:
        """Copies this process's shard of a tensor that is the same on all, and reads no more."""
        init()
        return ShardedTensor(_native._ShardedTensor.from_whole(whole, dim))

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the whole tensor."""
        return self._core.shape

    @property
    def dim(self) -> int | None:
        return self._core.dim

    @property
    def sizes(self) -> tuple[int, ...]:
        """Each process's size in `dim`. Empty if the tensor is replicated."""
        return self._core.sizes

    @property
    def local(self) -> Tensor:
        return self._core.local

    @property
    def dtype(self) -> DType:
        return self.local.dtype

    @property
    def layout(self) -> Layout:
        return self.local.layout

    @property
    def device(self) -> Device:
        return self.local.device

    def permute(self, first: int | Sequence[int], /, *rest: int) -> ShardedTensor:
        """A view. It takes the dims one by one, or as a sequence."""
        dims = [*first, *rest] if isinstance(first, Sequence) else [first, *rest]
        return ShardedTensor(self._core.permute(dims))

    def narrow(self, dim: int, start: int, length: int) -> ShardedTensor:
        """A view. Each element stays where it is, so shards may become empty."""
        return ShardedTensor(self._core.narrow(dim, start, length))

    def split(
        self, split_size_or_sections: int | Sequence[int], dim: int = 0
    ) -> tuple[ShardedTensor, ...]:
        """Views, as of `narrow`."""
        return tuple(map(ShardedTensor, self._core.split(split_size_or_sections, dim)))

    @_collective
    def reshard(self, dim: int | None) -> ShardedTensor:
        """A dense copy in `shard_sizes` along `dim`, by one all-to-all. None replicates it."""
        return ShardedTensor(self._core.reshard(dim))

    def __repr__(self) -> str:
        where = "replicated" if self.dim is None else f"dim={self.dim}, sizes={self.sizes}"
        return f"ShardedTensor(shape={self.shape}, {where}, local={self.local!r})"


class DataParallel:
    """Keeps the processes' copies of a model alike, while each trains on its own part of a batch.

    It starts by giving all of them the values that `parameters`, or a module's parameters and
    buffers, have on process 0. Gradients travel in buckets of about `bucket_bytes`: by default an
    eighth of them, but from 1 to 32 MiB.
    """

    @_collective
    def __init__(
        self, parameters: Module | Iterable[Tensor], bucket_bytes: int | None = None
    ) -> None:
        buffers: Iterable[Tensor] = ()
        if isinstance(parameters, Module):
            buffers = parameters.buffers()
            parameters = parameters.parameters()
        if isinstance(parameters, Tensor):
            raise TypeError("DataParallel: parameters must be an iterable of tensors, not a tensor")
        self._core = _native._DataParallel(list(parameters), bucket_bytes)
        for buffer in buffers if world_size() > 1 else ():
            own, first = buffer.detach(), broadcast(buffer)
            # One that is alike already may be read-only or expanded.
            if own.numpy().tobytes() != first.numpy().tobytes():
                own.copy_(first)

    @_collective
    def backward(self, loss: Tensor) -> None:
        """`loss.backward()`, after which each parameter's `grad` is the mean over the processes."""
        self._core.backward(loss)
