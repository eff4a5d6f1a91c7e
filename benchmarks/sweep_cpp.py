"""The sweep's calls in C++. A formula writes its own source by running on a stand-in library."""

import functools
import inspect
import json
import os
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

import nanobind
import timing
from sweep_ops import Call, as_list, overloads

ROOT = Path(__file__).parents[1]
BUILD = ROOT / "build/dev"
CPP_NAMES = {"std": "stddev"}


class Job(Protocol):
    def __call__(self) -> list[Any]: ...
    def repeat(self, calls: int, /) -> None: ...


@dataclass
class Variable:
    """Stands for a tensor, or for all the results of an op that has several."""

    source: "Source"
    name: str

    def __getattr__(self, op: str) -> Callable[..., "Variable"]:
        return functools.partial(self.source.call, op, self)

    def __getitem__(self, key: None) -> "Variable":
        if key is not None:
            raise TypeError(f"only x[None] can be written in C++, not x[{key}]")
        return self.source.declare(f"{self.name}[newaxis]")


def bind(op: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> inspect.BoundArguments:
    # The second form is that of `x.view(2, 3)`.
    for form in (args, (args[0], args[1:])):
        for signature in overloads(op):
            try:
                return signature.bind(*form, **kwargs)
            except TypeError:
                continue
    raise TypeError(f"no signature of {op} takes these arguments")


class Source:
    """Stands for the library. Integers are data, so that one text serves all shapes of a rank."""

    def __init__(self, call: Call) -> None:
        self.lines: list[str] = []
        self.numbers: list[int] = []
        inputs = (Variable(self, f"x[{i}]") for i in range(len(call.inputs)))
        (result,) = as_list(call.formula(self, *inputs))
        self.text = "\n".join([*self.lines, f"return as_list(std::move({result.name}));"])

    def __getattr__(self, op: str) -> Callable[..., Variable]:
        return functools.partial(self.call, op)

    def declare(self, expression: str) -> Variable:
        name = f"v{len(self.lines)}"
        self.lines.append(f"auto {name} = {expression};")
        return Variable(self, name)

    def dense(self, views: Variable) -> Variable:
        return self.declare(f"dense({views.name})")

    def call(self, op: str, /, *args: Any, **kwargs: Any) -> Variable:
        bound = bind(op, args, kwargs)
        bound.apply_defaults()
        if by_name := kwargs.keys() & bound.kwargs.keys():
            raise TypeError(f"{op}: {', '.join(by_name)} cannot be written in C++")
        texts = []
        for value, parameter in zip(bound.args, bound.signature.parameters.values(), strict=False):
            is_one_of_several = isinstance(value, int) and "Sequence" in parameter.annotation
            texts.append(self.argument([value] if is_one_of_several else value))
        return self.declare(f"tilewise::{CPP_NAMES.get(op, op)}({', '.join(texts)})")

    def argument(self, value: Any) -> str:
        match value:
            case Variable():
                return value.name
            case None:
                return "std::nullopt"
            case bool() | float() | str():
                return json.dumps(value)
            case int():
                self.numbers.append(value)
                return f"n[{len(self.numbers) - 1}]"
        kind = "Tensors" if any(isinstance(it, Variable) for it in value) else "Ints"
        return f"{kind}{{{', '.join(map(self.argument, value))}}}"


def compile_module(bodies: Iterable[str]) -> ModuleType:
    """It links the bindings' own copy of nanobind, so it takes and gives their tensors."""
    formulas = "".join(f"[](const Tensors& x, const Numbers& n) {{\n{it}\n}},\n" for it in bodies)
    code = '#include "sweep_cpp.hpp"\nusing namespace tilewise;\nusing namespace sweep;\n'
    code += f"NB_MODULE(sweep_calls, module) {{ sweep::bind(module, {{\n{formulas}}}); }}\n"
    python = nanobind.include_dir(), sysconfig.get_path("include")
    flags = ["-std=c++20", "-O1", "-DNDEBUG", "-shared", "-fPIC", "-fvisibility-inlines-hidden"]
    flags += [f"-I{it}" for it in (ROOT / "include", ROOT / "benchmarks", *python)]
    libraries = BUILD / "python/libnanobind-static.a", BUILD / "src/libtilewise.so"
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(folder, "sweep_calls.cpp"), Path(folder, "sweep_calls.so")
        source.write_text(code)
        compiler = os.environ.get("CXX", "c++")
        subprocess.run([compiler, *flags, source, *libraries, "-o", built], check=True)
        loader = ExtensionFileLoader("sweep_calls", str(built))
        module = loader.create_module(ModuleSpec(loader.name, loader, origin=loader.path))
        loader.exec_module(module)
    return module


class Compiled:
    def __init__(self, calls: Iterable[Call]) -> None:
        self.bodies = list(dict.fromkeys(Source(call).text for call in calls))
        self.module = compile_module(self.bodies)

    def forward(self, call: Call, inputs: list[Any]) -> Job:
        source = Source(call)
        job: Job = self.module.forward(self.bodies.index(source.text), inputs, source.numbers)
        return job

    def backward(self, leaves: list[Any], output: Any, seed: Any) -> Job:
        job: Job = self.module.backward(leaves, output, seed)
        return job


def sample(job: Any, budget: float) -> float:
    """As `timing.sample`, with the innermost loop in C++."""
    once = timing.sample(functools.partial(job.repeat, 1), budget)
    calls = int(1e-4 / once)
    return (
        timing.sample(functools.partial(job.repeat, calls), budget) / calls if calls > 1 else once
    )
