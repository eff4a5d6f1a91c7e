"""Modules that hold other modules as Python's containers do."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ._module import Module


class ModuleList(Module):
    """Children that are named by their index."""

    def __init__(self, modules: Iterable[Module] = ()) -> None:
        self.extend(modules)

    def append(self, module: Module) -> "ModuleList":
        return self.extend([module])

    def extend(self, modules: Iterable[Module]) -> "ModuleList":
        first = max([len(self), *(int(it) + 1 for it, _ in self.named_children() if it.isdigit())])
        for index, module in enumerate(list(modules), first):
            self.add_module(str(index), module)
        return self

    __iadd__ = extend

    def __len__(self) -> int:
        return len(list(self.children()))

    def __iter__(self) -> Iterator[Any]:
        return self.children()

    def __getitem__(self, index: int | slice) -> Any:
        chosen = list(self.named_children())[index]
        if not isinstance(chosen, list):
            return chosen[1]
        named = dict(chosen)
        return Sequential(named) if isinstance(self, Sequential) else ModuleList(named.values())

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(list(self.named_children())[index][0], module)


class Sequential(ModuleList):
    """Runs its children one after another. One dict of modules gives them names."""

    def __init__(self, *modules: Any) -> None:
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self.add_module(name, module)
        else:
            self.extend(modules)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleDict(Module):
    """Children by name."""

    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        for name, module in (modules or {}).items():
            self[name] = module

    def __setitem__(self, name: str, module: Module) -> None:
        if hasattr(type(self), name):
            raise KeyError(f"ModuleDict: {name!r} is the name of a method")
        self.add_module(name, module)

    def __getitem__(self, name: str) -> Any:
        return dict(self.items())[name]

    def __len__(self) -> int:
        return len(self.keys())

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def keys(self) -> list[str]:
        return [name for name, _ in self.named_children()]

    def values(self) -> list[Any]:
        return list(self.children())

    def items(self) -> list[tuple[str, Any]]:
        return list(self.named_children())
