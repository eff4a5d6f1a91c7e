"""`tilewise convert`."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import tilewise as tw

from .. import _native
from .._arrays import cast_exactly
from .._files import is_tensorbin
from .checkpoints import INDEX, INTEGERS, Checkpoint, printable, read_checkpoint, stored_as


def convert(source: Path, target: Path, dtype: tw.DType | None, overwrite: bool) -> None:
    goes_back = target.suffix.lower() == ".safetensors"
    checkpoint = read_checkpoint(source, goes_back)
    if (
        is_tensorbin(target)
        or (target.is_file() and not goes_back)
        or checkpoint.is_tensorbin != goes_back
    ):
        wanted = "a .safetensors file" if checkpoint.is_tensorbin else "a folder"
        raise ValueError(f"the target for {source} must be {wanted}, not {target}")
    if goes_back:
        _to_safetensors(checkpoint, target, dtype, overwrite)
    else:
        _to_tiles(checkpoint, target, dtype or tw.bfloat16, overwrite)


def _refuse_existing(paths: Iterable[Path], overwrite: bool) -> None:
    for path in paths:
        if not overwrite and (path.exists() or path.is_symlink()):
            raise FileExistsError(f"{path} exists; --overwrite replaces it")


def _refuse_overflow(name: str, values: tw.Tensor, dtype: tw.DType, advice: str) -> None:
    if (values.to(dtype).isinf() & values.isfinite()).any():
        raise ValueError(f"{name!r} has values too large for {dtype.name}{advice}")


def _to_safetensors(
    checkpoint: Checkpoint, target: Path, dtype: tw.DType | None, overwrite: bool
) -> None:
    if dtype and dtype.is_block_float:
        raise ValueError(f"safetensors has no {dtype.name}")
    _refuse_existing([target], overwrite)
    floats = [name for name, it in checkpoint.tensors.items() if it.dtype.is_floating_point]
    dtypes = checkpoint.dtypes | (dict.fromkeys(floats, dtype) if dtype else {})
    for name in floats:
        values = checkpoint.tensors[name]
        wanted = dtypes.get(name, values.dtype)
        if wanted is tw.float16 or (wanted, values.dtype) == (tw.bfloat16, tw.float32):
            _refuse_overflow(name, values.float(), wanted, "; try --dtype float32")
    count = len(checkpoint.tensors)
    target.parent.mkdir(parents=True, exist_ok=True)
    _native._save_safetensors(target, checkpoint.tensors, checkpoint.metadata, dtypes)
    print(f"Wrote {count} tensors to {target}.")


def file_names(names: Iterable[str]) -> dict[str, str]:
    """Plain names that stay inside a folder, and differ also where case does not count."""
    files, taken = {}, dict[str, int]()
    for name in names:
        stem = re.sub(r"[^A-Za-z0-9._-]|^[.-]|^$", "_", name)[:180]
        copies = taken[stem.lower()] = taken.get(stem.lower(), 0) + 1
        files[name] = f"{stem}.tensorbin" if copies == 1 else f"{stem}~{copies}.tensorbin"
    return files


def _listed_files(folder: Path) -> list[Path]:
    """Those of an earlier conversion, which would else pass for a part of this one."""
    try:
        names = set(json.loads((folder / INDEX).read_bytes())["weight_map"].values())
    except (FileNotFoundError, ValueError, KeyError):
        return []
    return [file for file in folder.glob("*.tensorbin") if file.name in names]


def _wait_for_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _write_json(path: Path, content: object) -> None:
    draft = path.with_suffix(".part")
    draft.unlink(missing_ok=True)
    draft.write_text(json.dumps(content, indent=1))
    _wait_for_disk(draft)
    draft.replace(path)
    _wait_for_disk(path.parent)


def _to_tiles(checkpoint: Checkpoint, folder: Path, dtype: tw.DType, overwrite: bool) -> None:
    if dtype is tw.float16:
        raise ValueError("TT-NN has no float16")
    tensors = checkpoint.tensors
    files = file_names(tensors)
    paths = [folder / file for file in (INDEX, *files.values())]
    _refuse_existing(paths, overwrite)
    for name in [name for name, it in tensors.items() if it.dtype in INTEGERS]:
        try:
            cast_exactly(tensors[name], INTEGERS[tensors[name].dtype])
        except ValueError as error:
            raise ValueError(f"in {name!r}, {error}, the widest that TT-NN has") from None
    for name in [name for name, it in tensors.items() if it.dtype is tw.float64]:
        _refuse_overflow(name, tensors[name], tw.float32, ", the widest that TT-NN has")
    dtypes = {name: it.dtype.name for name, it in tensors.items()}
    index = {"weight_map": files, "dtypes": dtypes, "safetensors_metadata": checkpoint.metadata}

    folder.mkdir(parents=True, exist_ok=True)
    for old in [*_listed_files(folder), *filter(Path.is_symlink, paths)]:
        old.unlink(missing_ok=True)
    _write_json(folder / INDEX, {"unfinished": True, "weight_map": files})
    width = min(max(map(len, files), default=0), 60)
    print(f"{'':{width}}  {'dtype':9}  {'max error':>9}  {'relative':>8}")
    total = sum(it.numel() for it in tensors.values())
    with _progress(total) as advance:
        for name, file in files.items():
            values = tensors.pop(name)
            wanted = stored_as(values.dtype, dtype)
            largest, relative = _native._convert_to_tensorbin(folder / file, values, wanted)
            advance(
                values.numel(),
                f"{printable(name):{width}}  {wanted.name:9}  {largest:9.2e}  {relative:8.3%}",
            )
    # The index must not reach the disk before what it lists. Waits at one time share a flush.
    with ThreadPoolExecutor() as threads:
        list(threads.map(_wait_for_disk, [*paths, folder]))
    _write_json(folder / INDEX, index)
    print(f"Wrote {len(files)} tensors to {folder}.")


@contextmanager
def _progress(total: int) -> Iterator[Callable[[int, str], None]]:
    """Lines go to the standard output, and in a terminal a progress bar stays below them."""
    if not sys.stdout.isatty():
        yield lambda amount, line: print(line)
        return
    from rich.progress import Progress

    with Progress(transient=True) as bar:
        task = bar.add_task("Converting", total=total)

        def advance(amount: int, line: str) -> None:
            bar.console.out(line, highlight=False)
            bar.advance(task, amount)

        yield advance
