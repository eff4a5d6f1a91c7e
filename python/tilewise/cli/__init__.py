"""The arguments of the `tilewise` command."""

import argparse
import sys
from pathlib import Path

import tilewise as tw

from .convert import convert
from .inspect import inspect
from .run import run
from .show import show

FLOATS = ["bfloat16", "float32", "bfloat8_b", "bfloat4_b"]


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="tilewise", description="Tensors in Tenstorrent's tiles, with no card."
    )
    top.add_argument("--version", action="version", version=tw.__version__)
    commands = top.add_subparsers(dest="command", required=True)

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text)

    it = command("run", "Run Python so that `import ttnn` gives tilewise.ttnn.")
    it.add_argument("arguments", nargs="+", help="script.py ..., or -m pytest ...")

    it = command("convert", "Turn a safetensors checkpoint into tiled .tensorbin files, or back.")
    it.add_argument("source", type=Path, help="a file, an index of shards, or a folder")
    it.add_argument("target", type=Path, help="a folder, or for the way back a .safetensors file")
    it.add_argument(
        "--dtype",
        choices=[*FLOATS, "float16"],
        help="of the floats: by default bfloat16, and on the way back what it was",
    )
    it.add_argument("--overwrite", action="store_true", help="replace files that exist")

    it = command("inspect", "List tensors with their shapes, bytes and padding in tiles.")
    it.add_argument("source", type=Path, help="a .safetensors or .tensorbin file, or a folder")
    it.add_argument("--dtype", choices=FLOATS, help="count the floats as this")
    it.add_argument("--json", action="store_true")

    it = command("show", "Draw how a shape falls into tiles, faces and padding, as an SVG.")
    it.add_argument("shape", nargs="+", help="such as 3x40x70")
    it.add_argument("--tile", default="32x32")
    it.add_argument("-o", "--output", type=Path, help="a file; by default the standard output")
    it.add_argument("--overwrite", action="store_true", help="replace a file that exists")
    return top


def main() -> None:
    if sys.argv[1:2] == ["run"] and sys.argv[2:3] not in ([], ["-h"], ["--help"]):
        run(sys.argv[2:])
    given = parser().parse_args()
    dtype = tw.DType[given.dtype] if getattr(given, "dtype", None) else None
    try:
        if given.command == "convert":
            convert(given.source, given.target, dtype, given.overwrite)
        elif given.command == "inspect":
            inspect(given.source, dtype, given.json)
        else:
            show(" ".join(given.shape), given.tile, given.output, given.overwrite)
    except (OSError, ValueError, TypeError, MemoryError) as error:
        raise SystemExit(f"tilewise {given.command}: {error}") from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
