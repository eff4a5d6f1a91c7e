"""Named tensors in one file or in a folder, in either format. They are mapped, not read."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tilewise as tw

from .._files import is_tensorbin

# In a folder of .tensorbin files: each tensor's file and first dtype, and the metadata.
INDEX = "tensorbin.index.json"
# What TT-NN lacks, as what it has.
INTEGERS = {tw.int64: tw.int32, tw.int16: tw.int32, tw.uint64: tw.uint32, tw.bool: tw.uint8}


def stored_as(dtype: tw.DType, floats: tw.DType) -> tw.DType:
    return floats if dtype.is_floating_point else INTEGERS.get(dtype, dtype)


@dataclass
class Checkpoint:
    tensors: dict[str, tw.Tensor] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    # What each was before it was converted.
    dtypes: dict[str, tw.DType] = field(default_factory=dict)
    is_tensorbin: bool = False


def read_checkpoint(source: Path, prefers_tiles: bool = False) -> Checkpoint:
    if source.is_dir():
        source = (
            source / INDEX if prefers_tiles and (source / INDEX).exists() else _main_file(source)
        )
    if source.is_dir() or is_tensorbin(source):
        files = sorted(source.glob("*.tensorbin")) if source.is_dir() else [source]
        return Checkpoint({file.stem: tw.load(file) for file in files}, is_tensorbin=True)
    if source.suffix.lower() != ".json":
        return Checkpoint(tw.load(source), tw.load_metadata(source))
    try:
        return _read_index(source, json.loads(source.read_bytes()))
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise ValueError(f"{source} is not JSON: {error}") from None
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(
            f"{source} is not an index with a weight_map of names and files: {error!r}"
        ) from None


def _main_file(folder: Path) -> Path:
    """The folder itself, if it has .tensorbin files with no index."""
    for pattern in ("*.safetensors.index.json", "*.safetensors", INDEX):
        found = sorted(folder.glob(pattern))
        if len(found) > 1:
            raise ValueError(
                f"{folder} has {found[0].name}, {found[1].name} and no one index; name one file"
            )
        if found:
            return found[0]
    if not any(folder.glob("*.tensorbin")):
        raise ValueError(f"{folder} has no .safetensors or .tensorbin file")
    return folder


def _read_index(path: Path, index: Any) -> Checkpoint:
    if index.get("unfinished"):
        raise ValueError(
            f"the conversion to {path.parent} did not finish; run it again with --overwrite"
        )
    checkpoint = Checkpoint(
        dtypes={name: tw.DType[it] for name, it in index.get("dtypes", {}).items()}
    )
    checkpoint.metadata = dict(index.get("safetensors_metadata", {}))
    shards: dict[str, dict[str, tw.Tensor]] = {}
    for name, file in index["weight_map"].items():
        if Path(file).is_absolute() or ".." in Path(file).parts:
            raise ValueError(f"{path} names {file!r}, which is outside its folder")
        if is_tensorbin(file):
            checkpoint.tensors[name], checkpoint.is_tensorbin = tw.load(path.parent / file), True
            continue
        if file not in shards:
            shards[file] = tw.load(path.parent / file)
            checkpoint.metadata |= tw.load_metadata(path.parent / file)
        if name not in shards[file]:
            raise ValueError(f"{path} says that {name!r} is in {file}, but it is not")
        checkpoint.tensors[name] = shards[file].pop(name)
    for file, rest in shards.items():
        if unlisted := rest.keys() - checkpoint.tensors.keys():
            raise ValueError(f"{file} has {min(unlisted)!r}, which {path} does not list")
    return checkpoint


def printable(name: str) -> str:
    """A name cannot move the cursor or start a line."""
    return name if name.isprintable() else ascii(name)
