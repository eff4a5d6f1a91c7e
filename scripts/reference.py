"""Writes the reference pages from the docstrings and the headers, and the picture of the tour."""

import argparse
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import tilewise as tw
import tilewise.distributed

ROOT = Path(__file__).parents[1]
INCLUDE = ROOT / "include/tilewise"
DOCUMENTED = re.compile(
    r"((?:^ *///(?!<).*\n)+)(?: *template .*\n)?((?:[^;{}]|= \{[^;{}]*\})+)", re.M
)


def one_line(text: str) -> str:
    return " ".join(text.split())


def is_ours(member: Any) -> bool:
    return str(getattr(member, "__module__", None) or "tilewise").startswith("tilewise")


def describe(name: str, member: Any) -> str:
    """An entry of the list: the signatures, then the text."""
    doc = inspect.cleandoc(
        (vars(member).get("__doc__") if inspect.isclass(member) else member.__doc__) or ""
    )
    numbered = rf"^(?:\d\. ``)?{name}\((.*)\) -> .*$"
    calls = list(dict.fromkeys(re.findall(numbered, doc, re.M)))
    text = re.sub(rf"{numbered}|^Overloaded function\.$|^\(self\) -> .*", "", doc, flags=re.M)
    function = member.__init__ if inspect.isclass(member) else member
    if inspect.isfunction(function) and is_ours(function):
        parameters = inspect.signature(function).parameters.values()
        calls = [", ".join(str(it.replace(annotation=it.empty)) for it in parameters)]
    calls = [
        re.sub(r"^self\b,? ?|: (?:[^,=\[]|\[[^=:]*\])+", "", it).replace("= ", "=") for it in calls
    ]
    head = ", ".join(f"`{name}({it})`" for it in dict.fromkeys(calls)) or f"`{name}`"
    return f"- {head}" + (f": {one_line(text)}" if text.strip() else "")


def members_of(owner: Any) -> dict[str, Any]:
    public = {name: it for name, it in sorted(vars(owner).items()) if not name.startswith("_")}
    public = {name: getattr(it, "__func__", it) for name, it in public.items()}
    return {
        name: it
        for name, it in public.items()
        if (callable(it) or isinstance(it, property)) and is_ours(it)
    }


def module_section(module: ModuleType) -> Iterator[str]:
    yield f"\n## {module.__name__}\n"
    for name, member in members_of(module).items():
        if member is tw.Tensor and module is not tw:
            continue
        yield describe(name, member)
        if not inspect.isclass(member) or member.__name__ != name:
            continue
        methods = members_of(member)
        if member is tw.Tensor:
            ops = [it for it in methods if callable(getattr(tw, it.removesuffix("_"), None))]
            ops = [it for it in ops if it not in ("grad", "device")]
            yield f"  - As the functions, and in place with `_`: {', '.join(ops)}"
            methods = {it: method for it, method in methods.items() if it not in ops}
        yield from (f"  {describe(*it)}" for it in methods.items() if it[1].__doc__)


def python_page() -> Iterator[str]:
    yield "# Python reference\n"
    yield "`make format` writes this page from the docstrings. The stubs have the types, and"
    yield "[ttnn-coverage.md](ttnn-coverage.md) lists `tilewise.ttnn`."
    for module in (tw, tw.nn, tw.nn.init, tw.optim, tilewise.distributed, tw.cuda):
        yield from module_section(module)


def cpp_page() -> Iterator[str]:
    yield "# C++ reference\n"
    yield "`make format` writes this page from the headers. All is in the namespace `tilewise`."
    yield "`<tilewise/tilewise.hpp>` includes all headers but `distributed` and those for backends."
    for header in sorted(INCLUDE.rglob("*.hpp")):
        text = re.sub(r"^ private:.*?^};", "", header.read_text(), flags=re.M | re.S)
        entries = DOCUMENTED.findall(text)
        name = header.relative_to(INCLUDE)
        if entries:
            yield f"\n## [{name}](../include/tilewise/{name})\n"
        for doc, declaration in entries:
            indent = "  " * doc.startswith(" ")
            words = one_line(re.sub(r"/// @python.*|///", "", doc))
            yield f"{indent}- `{one_line(declaration.partition('    : ')[0])}`: {words}"


def pages() -> dict[str, str]:
    return {
        "reference-python.md": "\n".join(python_page()) + "\n",
        "reference-cpp.md": "\n".join(cpp_page()) + "\n",
        "tiles.svg": tw._picture.picture(tw.zeros(40, 70, layout=tw.TILE)) + "\n",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for name, text in pages().items():
        (folder / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
