"""Writes the Python bindings of one header of ops, so that an op is declared and documented once.

A declaration is bound if its doc comment ends in a line `/// @python FLAGS`:

    function  it is a function of the package
    method    it is also a method of its first argument
"""

import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

DECLARATION = re.compile(
    r"(?P<doc>(?:^///.*\n)+)^/// @python (?P<flags>.+)\n"
    r"(?P<result>\S+) (?P<name>\w+)\((?P<parameters>[^;]*)\);",
    re.MULTILINE,
)
PARAMETER = re.compile(r"(?P<type>[^=]+) (?P<name>\w+)(?: = (?P<default>.+))?")
SEQUENCES = ("const Ints&", "const Shape&", "const Dims&")


@dataclass(frozen=True)
class Parameter:
    """A C++ parameter, as the lambda declares it, passes it on, and names it for Python."""

    declaration: str
    argument: str
    annotation: str


OPTIONS = Parameter(
    "std::optional<DType> dtype, std::optional<Layout> layout, std::optional<DeviceLike> device",
    "options_of(dtype, layout, device)",
    'nb::kw_only(), "dtype"_a = nb::none(), "layout"_a = nb::none(), "device"_a = nb::none()',
)


def parse_parameter(text: str, first: bool) -> Parameter:
    match = PARAMETER.fullmatch(text)
    if match is None:
        raise SystemExit(f"cannot read the parameter '{text}'")
    kind, name, default = match.group("type", "name", "default")
    if kind == "const Options&":
        return OPTIONS
    if first and kind == "const Tensor&":
        return Parameter(f"Held {name}", f"*{name}.p", f'"{name}"_a')
    value = "" if default is None else f" = {default.replace('std::nullopt', 'nb::none()')}"
    return Parameter(f"{kind} {name}", name, f'"{name}"_a{value}')


def spread(parameters: list[Parameter], method: bool) -> list[Parameter] | None:
    """The form `x.permute(1, 0)` or `zeros(2, 3)`, if the op has one."""
    at = 1 if method else 0
    rest = parameters[at + 1 :]
    if len(parameters) <= at or rest not in ([], [OPTIONS]):
        return None
    kind, name = parameters[at].declaration.rsplit(" ", 1)
    if kind not in SEQUENCES:
        return None
    packed = Parameter(f"const nb::args& {name}", "spread", f'"{name}"_a')
    return [*parameters[:at], packed, *rest]


def definition(
    scope: str, match: re.Match[str], parameters: list[Parameter], documented: bool
) -> str:
    name = match["name"]
    annotations = [p.annotation for p in parameters[1 if scope == "tensor" else 0 :]]
    if scope == "tensor":
        # PyTorch's method and function name this one differently.
        annotations = [text.replace("split_size_or_sections", "split_size") for text in annotations]
    if documented:
        annotations.append(json.dumps(re.sub(r"^/// ?", "", match["doc"], flags=re.M).strip()))
    prelude = "".join(
        f'const Ints spread = spread_ints("{name}", {p.declaration.split()[-1]}); '
        for p in parameters
        if p.argument == "spread"
    )
    held = "".join(f", {p.argument[1:-2]}" for p in parameters if p.argument.endswith(".p"))
    call = f"tilewise::{name}({', '.join(p.argument for p in parameters)})"
    body = prelude + (
        f"{call};" if match["result"] == "void" else f"return to_python({call}{held});"
    )
    function = f"[]({', '.join(p.declaration for p in parameters)}) {{ {body} }}"
    return f'  {scope}.def("{name}", {", ".join([function, *annotations])});\n'


def bind(matches: list[re.Match[str]]) -> str:
    # A spread form takes any arguments, so it must come after the other overloads.
    code = spread_code = ""
    for match in matches:
        texts = re.split(r", (?![^<]*>)", " ".join(match["parameters"].split()))
        parameters = [parse_parameter(text, i == 0) for i, text in enumerate(texts) if text]
        method = "method" in match["flags"]
        scopes = ["module", "tensor"] if method else ["module"]
        code += "".join(definition(scope, match, parameters, documented=True) for scope in scopes)
        if spread_form := spread(parameters, method):
            spread_code += definition(scopes[-1], match, spread_form, documented=False)
    return code + spread_code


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
