"""Writes the Python bindings of one header of ops, so that an op is declared and documented once.

A declaration is bound if its doc comment ends in a line `/// @python FLAGS`:

    function  it is a function of the package
    method    it is also a method of its first argument
    inplace   and `name_` is a method that passes that argument as `out`
    name=X    its name in Python is X
    operator=X  it is also `__X__`, and `__rX__` and `__iX__` where Python has those
"""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

DECLARATION = re.compile(
    r"(?P<doc>(?:^///.*\n)+)^/// @python (?P<flags>.+)\n"
    r"(?P<result>\S+) (?P<name>\w+)\((?P<parameters>[^;]*)\);",
    re.MULTILINE,
)
PARAMETER = re.compile(r"(?P<type>[^=]+) (?P<name>\w+)(?: = (?P<default>.+))?")
SEQUENCES = ("const Ints&", "const Shape&", "const Dims&")


COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


@dataclass(frozen=True)
class Parameter:
    """A C++ parameter, as the lambda declares it, passes it on, and names it for Python."""

    declaration: str
    argument: str
    annotation: str
    default: str | None = None

    def fixed(self, value: str | None = None) -> "Parameter":
        """The parameter, hidden from Python and always given `value` or its default."""
        return Parameter("", str(value or self.default), "")


SELF = Parameter("Held self", "*self.p", "")
OPTIONS = Parameter(
    "std::optional<DType> dtype, std::optional<Layout> layout, std::optional<DeviceLike> device, "
    "bool requires_grad",
    "options_of(dtype, layout, device)",
    'nb::kw_only(), "dtype"_a = nb::none(), "layout"_a = nb::none(), "device"_a = nb::none(), '
    '"requires_grad"_a = false',
)
OUT = Parameter("HeldOut out", "out_of(out)", 'nb::kw_only(), "out"_a = nb::none()', "std::nullopt")


def parse_parameter(text: str) -> Parameter:
    match = PARAMETER.fullmatch(text)
    if match is None:
        raise SystemExit(f"cannot read the parameter '{text}'")
    kind, name, default = match.group("type", "name", "default")
    if kind in ("const Options&", "const Out&"):
        return OPTIONS if name == "options" else OUT
    if (kind, name) == ("const Tensor&", "input"):
        return Parameter(f"Held {name}", f"*{name}.p", f'"{name}"_a')
    value = "" if default is None else f" = {default.replace('std::nullopt', 'nb::none()')}"
    if "Value" in kind:
        kind = kind.replace("Value", "Operand")
        argument = f"value_of({name})"
        return Parameter(f"{kind} {name}", argument, f'"{name}"_a{value}', default)
    return Parameter(f"{kind} {name}", name, f'"{name}"_a{value}', default)


class Op:
    def __init__(self, match: re.Match[str]) -> None:
        self.function = match["name"]
        self.returns = match["result"] != "void"
        self.doc = json.dumps(re.sub(r"^/// ?", "", match["doc"], flags=re.M).strip())
        self.flags: dict[str, str] = dict(f.partition("=")[::2] for f in match["flags"].split())
        self.name: str = self.flags.get("name", self.function)
        texts = re.split(r", (?![^<]*>)", " ".join(match["parameters"].split()))
        self.parameters = [parse_parameter(text) for text in texts if text]

    def define(self, scope: str, name: str, parameters: list[Parameter], *extras: str) -> str:
        call = f"tilewise::{self.function}({', '.join(p.argument for p in parameters)})"
        call = f"as_leaf({call}, requires_grad)" if OPTIONS in parameters else call
        # In a reflected operator the tensor is the second argument, but still comes first.
        shown = sorted((p for p in parameters if p.declaration), key=lambda p: p != SELF)
        held = "".join(f", {p.argument[1:-2]}" for p in shown[:1] if p.argument.endswith(".p"))
        held = ", out" if OUT in parameters else held
        body = f"return to_python({call}{held});" if self.returns else f"{call};"
        function = f"[]({', '.join(p.declaration for p in shown)}) {{ {body} }}"
        annotations = [p.annotation for p in shown if p.annotation]
        code = f'  {scope}.def("{name}", {", ".join([function, *annotations, *extras])});\n'
        # PyTorch's method and function name this one differently.
        return code.replace("split_size_or_sections", "split_size") if scope == "tensor" else code

    def method_parameters(self, out: str | None = None) -> list[Parameter]:
        return [SELF, *(p.fixed(out) if p == OUT else p for p in self.parameters[1:])]

    def operators(self) -> Iterator[str]:
        name = self.flags["operator"]

        def bare(out: str | None = None) -> list[Parameter]:
            parameters = self.method_parameters(out)
            return [p.fixed() if p.default else replace(p, annotation="") for p in parameters]

        yield self.define("tensor", f"__{name}__", bare(), "nb::is_operator()")
        if "Operand" not in self.parameters[0].declaration or name in COMPARISONS:
            return
        first, second, *rest = bare()
        yield self.define("tensor", f"__r{name}__", [second, first, *rest], "nb::is_operator()")
        yield self.define("tensor", f"__i{name}__", bare("*self.p"), "nb::is_operator()")

    def forms(self) -> Iterator[str]:
        yield self.define("module", self.name, self.parameters, self.doc)
        if "method" in self.flags:
            yield self.define("tensor", self.name, self.method_parameters(), self.doc)
        if "inplace" in self.flags:
            doc = f'"`{self.name}`, in place."'
            yield self.define("tensor", f"{self.name}_", self.method_parameters("*self.p"), doc)
        if "operator" in self.flags:
            yield from self.operators()

    def spread_forms(self) -> Iterator[str]:
        """The form `x.permute(1, 0)` or `zeros(2, 3)`, if the op has one."""
        method = "method" in self.flags
        before, own = ([SELF], self.parameters[1:]) if method else ([], self.parameters)
        if own and own[1:] in ([], [OPTIONS]):
            kind, name = own[0].declaration.rsplit(" ", 1)
            if kind in SEQUENCES:
                argument = f'spread_ints("{self.name}", {name})'
                packed = Parameter(f"const nb::args& {name}", argument, f'"{name}"_a')
                scope = "tensor" if method else "module"
                yield self.define(scope, self.name, [*before, packed, *own[1:]])


def bind(matches: list[re.Match[str]]) -> str:
    ops = [Op(match) for match in matches]
    # A spread form takes any arguments, so it must come after the other overloads.
    return "".join(
        code for forms in (Op.forms, Op.spread_forms) for op in ops for code in forms(op)
    )


def main(header: Path, output: Path) -> None:
    source = header.read_text(encoding="utf-8")
    matches = list(DECLARATION.finditer(source))
    if len(matches) != source.count("@python"):
        raise SystemExit(f"{header}: a declaration after '@python' cannot be read")
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(
        f"// Generated from {header.name} by generate_bindings.py.\n"
        '#include "bindings/ops.hpp"\n'
        "namespace tilewise::python {\n"
        "static const OpFamily family([]([[maybe_unused]] nb::module_& module,\n"
        "                                [[maybe_unused]] TensorClass& tensor) {\n"
        f"{bind(matches)}"
        "});\n}\n",
        encoding="utf-8",
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
