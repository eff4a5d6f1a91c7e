"""Prints docs/ttnn-coverage.md."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import tilewise.ttnn.model_preprocessing  # noqa: F401
from tilewise import ttnn
from tilewise.ttnn import _op

GROUPS = {
    "_exchange": "Exchange, files and layouts",
    "_creation": "Creation",
    "_movement": "Data movement",
    "_elementwise": "Elementwise",
    "_reductions": "Reductions",
    "_norms": "Norms and softmax",
    "_group_norm": "Group norm",
    "_products": "Products",
    "_mappers": "Mappers and composers",
    "_shards": "Shards of a tensor",
    "_collectives": "Among the devices of a mesh",
    "transformer": "`ttnn.transformer`",
    "experimental": "`ttnn.experimental`",
    "model_preprocessing": "`ttnn.model_preprocessing`",
    "_moreh": "Moreh",
}


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names))


def public(owner: object) -> dict[str, Any]:
    return {name: it for name, it in vars(owner).items() if not name.startswith("_")}


def arguments(op: Callable[..., Any]) -> str:
    words = {"common": "..."}
    return ", ".join(words.get(name, name) for name in inspect.signature(op).parameters)


def page() -> str:
    lines = [
        "# What `tilewise.ttnn` covers",
        "",
        "`scripts/ttnn_coverage.py` writes this page. [ttnn.md](ttnn.md) explains the layer.",
        "",
        f"`...` stands for these keywords: {listed(_op.COMMON)}.",
    ]
    names = public(ttnn)
    for module, title in GROUPS.items():
        rows = defaultdict[tuple[str, str], list[str]](list)
        for op in _op.OPS:
            if op.__module__.split(".")[2] == module:
                note = " ".join((op.__doc__ or "").split())
                aliases = [name for name, it in names.items() if it is op]
                rows[arguments(op), note] += aliases or [op.__name__]
        lines += ["", f"## {title}", "", "| Ops | Arguments | Notes |", "|---|---|---|"]
        lines += [f"| {listed(ops)} | {given} | {note} |" for (given, note), ops in rows.items()]
    others = (
        k
        for k, v in names.items()
        if not inspect.ismodule(v) and not any(v is op for op in _op.OPS)
    )
    return "\n".join([*lines, "", "## Types, constants and devices", "", listed(others), ""])


if __name__ == "__main__":
    print(page(), end="")
