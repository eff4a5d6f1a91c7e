"""What all ops share: the keywords that any of them takes, and the list of ops."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypedDict, TypeVar

from ._memory import MemoryConfig
from ._per_device import Joinable, on_each_device
from .types import DataType

if TYPE_CHECKING:
    from ._tensor import Tensor

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Common(TypedDict, total=False):
    """The first three say what the result is like. The others tune the card, and have no effect."""

    dtype: DataType | None
    memory_config: MemoryConfig | None
    output_tensor: "Tensor | None"
    compute_kernel_config: Any
    program_config: Any
    core_grid: Any
    sub_core_grids: Any
    sub_device_id: Any
    queue_id: Any
    cq_id: Any
    global_cb: Any
    prefetcher_pipes: Any
    use_multicore: bool
    use_low_perf: bool
    use_pack_untilize: bool
    use_legacy: bool | None
    fast_and_approximate_mode: bool | None
    numeric_stable: bool
    keep_l1_aligned: bool
    reshape_tile_mode: Any
    skip_padding_fill: bool
    enable_secondary_dm: bool
    subdevice_id: Any
    num_links: int | None
    topology: Any
    chunks_per_sync: int | None
    num_workers_per_link: int | None
    num_buffers_per_channel: int | None
    intermediate_memory_config: MemoryConfig | None
    use_l1_small_for_semaphores: bool


COMMON = frozenset(Common.__annotations__)
# TT-NN's overloads spell some arguments in several ways.
SPELLINGS = {
    "input_a": "input_tensor_a",
    "input_b": "input_tensor_b",
    "value": "input_tensor_b",
    "scalar": "input_tensor_b",
}
OPS: list[Callable[..., Any]] = []


def op(function: Callable[Arguments, Result], name: str = "") -> Callable[Arguments, Result]:
    """An op on one device's tensors. On a mesh, each device runs it on its own."""
    function.__name__ = function.__qualname__ = name or function.__name__
    return _listed(function, per_device=True)


def mesh_op(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """An op that takes a tensor on a mesh as a whole."""
    return _listed(function, per_device=False)


def _listed(function: Callable[Arguments, Result], per_device: bool) -> Callable[Arguments, Result]:
    """Lists an op, and makes it refuse keywords that are neither its own nor `Common`."""
    parameters = inspect.signature(function).parameters
    known = frozenset(parameters) - {"common"} | (COMMON if "common" in parameters else frozenset())

    @functools.wraps(function)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        if kwargs and not known.issuperset(kwargs):
            for key in sorted(kwargs.keys() - known):
                if SPELLINGS.get(key) not in known - kwargs.keys():
                    raise TypeError(f"ttnn.{function.__name__} has no argument {key!r} in Tilewise")
                kwargs[SPELLINGS[key]] = kwargs.pop(key)
        try:
            if per_device and Joinable.any_is_spread:
                return on_each_device(function, args, kwargs)
            return function(*args, **kwargs)
        except AttributeError as error:
            if hasattr(type(error.obj), "__dlpack__"):
                advice = "takes ttnn tensors; ttnn.from_torch makes one"
                raise TypeError(f"ttnn.{function.__name__} {advice}") from error
            raise

    OPS.append(checked)
    return checked


def lacking(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`."""

    def refuse(name: str) -> Any:
        raise AttributeError(
            f"Tilewise does not implement {module}.{name}; docs/ttnn-coverage.md lists what it does"
        )

    return refuse
