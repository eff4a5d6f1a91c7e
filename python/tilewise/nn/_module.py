"""The base of all modules. Its core in C++ holds the tree; this gives it attributes."""

from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from .. import _native
from .._arrays import as_tensors
from .._native import Device, DType, Layout, Parameter, Tensor

M = TypeVar("M", bound="Module")


class Mismatch(NamedTuple):
    """What `load_state_dict` has left out."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class Module:
    """A tree of parameters, buffers and other modules. A subclass defines `forward`.

    Assigning a module or a `Parameter` to an attribute registers it.
    """

    _core: _native._Module
    # Whether each buffer is persistent.
    _buffers: dict[str, bool]

    def __new__(cls: type[M], *args: Any, **kwargs: Any) -> M:
        module = super().__new__(cls)
        vars(module).update(_core=_native._Module(), _buffers={})
        return module

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    forward: Callable[..., Any]

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name)
        if isinstance(value, Module):
            self._core.register_module(name, value._core)
        elif isinstance(value, Parameter):
            self._core.register_parameter(name, value, value.requires_grad)
            self._buffers.pop(name, None)
        elif isinstance(value, Tensor) and name in self._buffers:
            self._core.register_buffer(name, value, self._buffers[name])
        elif isinstance(value, Tensor) and isinstance(old, Parameter):
            raise TypeError(f"{name!r} is a parameter; assign a Parameter, or copy_ into it")
        elif isinstance(old, Tensor | Module):
            self._core.unregister(name)
        if _kind(old) is not _kind(value):
            # It goes last, as it does in the core.
            vars(self).pop(name, None)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._core.unregister(name)
        self._buffers.pop(name, None)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds state that is not trained. It is in the `state_dict` if it is `persistent`."""
        self._buffers[name] = persistent
        setattr(self, name, tensor)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        if not isinstance(param, Parameter | None):
            raise TypeError(f"register_parameter: {name!r} must be a Parameter or None")
        setattr(self, name, param)

    def add_module(self, name: str, module: "Module") -> None:
        if not isinstance(module, Module):
            raise TypeError(f"add_module: {type(module).__name__} is not a Module")
        setattr(self, name, module)

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        return ((name, it) for name, it in vars(self).items() if isinstance(it, Module))

    def children(self) -> Iterator["Module"]:
        return (child for _, child in self.named_children())

    def named_modules(self) -> Iterator[tuple[str, "Module"]]:
        """This module, named "", and each below it once."""
        seen = {self}
        yield "", self
        for prefix, child in self.named_children():
            for name, module in child.named_modules():
                if module not in seen:
                    seen.add(module)
                    yield f"{prefix}.{name}".rstrip("."), module

    def modules(self) -> Iterator["Module"]:
        return (module for _, module in self.named_modules())

    def apply(self: M, fn: Callable[["Module"], object]) -> M:
        """Calls `fn` on each module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        """A tied parameter is listed once."""
        return ((name, attrgetter(name)(self)) for name, _ in self._core.named_parameters())

    def parameters(self) -> Iterator[Tensor]:
        return (parameter for _, parameter in self.named_parameters())

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        return ((name, attrgetter(name)(self)) for name, _ in self._core.named_buffers())

    def buffers(self) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers())

    def state_dict(self) -> dict[str, Tensor]:
        """The parameters and the persistent buffers, detached but not copied."""
        return dict(self._core.named_state())

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> Mismatch:
        """Copies in tensors or arrays of any dtype and layout, such as a PyTorch module's.

        Nothing is written if a shape differs or, with `strict`, a name is missing or unknown. One
        name is enough for a tied parameter.
        """
        state = as_tensors("load_state_dict", state_dict)
        return Mismatch(*self._core.load_state_dict(state, strict))

    @property
    def training(self) -> bool:
        return bool(self._core.training)

    @training.setter
    def training(self, mode: bool) -> None:
        self._core.training = mode

    def train(self: M, mode: bool = True) -> M:
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self: M) -> M:
        return self.train(False)

    def zero_grad(self, set_to_none: bool = True) -> None:
        self._core.zero_grad(set_to_none)

    def requires_grad_(self: M, requires_grad: bool = True) -> M:
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def to(
        self: M,
        *targets: DType | Layout | Device | str,
        dtype: DType | None = None,
        layout: Layout | None = None,
        device: Device | str | None = None,
    ) -> M:
        """Converts parameters in place, and replaces buffers. Only floats change their dtype."""
        self._core.to(*targets, *(it for it in (dtype, layout, device) if it is not None))
        for module in self.modules():
            vars(module).update({name: module._core.tensor(name) for name in module._buffers})
        return self

    def cpu(self: M) -> M:
        """`to("cpu")`."""
        return self.to("cpu")

    def cuda(self: M, device: int = 0) -> M:
        """`to` the GPU with this number."""
        return self.to(f"cuda:{device}")

    def extra_repr(self) -> str:
        return ""

    def __repr__(self) -> str:
        lines = "".join(f"\n({name}): {child!r}" for name, child in self.named_children())
        body = lines.replace("\n", "\n  ") + "\n" * bool(lines)
        return f"{type(self).__name__}({self.extra_repr()}{body})"

    def __getstate__(self) -> dict[str, Any]:
        state = {"training": self.training, **vars(self)}
        del state["_core"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The mode comes first, while there are no children for it to reach.
        for name, value in state.items():
            setattr(self, name, value)


def _kind(value: Any) -> type | None:
    return next((kind for kind in (Module, Parameter, Tensor) if isinstance(value, kind)), None)
