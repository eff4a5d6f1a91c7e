"""Runs in the Python that has the real ttnn, which needs no card for any of this.

real_side.py fixtures FOLDER   writes the fixtures
real_side.py answers FOLDER    answers the questions that test_real_ttnn.py left there
"""

import os
import pickle
import re
import sys
from pathlib import Path

HERE = Path(__file__).parent
os.environ["TT_METAL_MOCK_CLUSTER_DESC_PATH"] = str(HERE.resolve() / "cluster.yaml")
os.environ.setdefault("LOGURU_LEVEL", "ERROR")
os.environ.setdefault("TT_LOGGER_LEVEL", "fatal")
sys.path.append(str(HERE.parent / "python"))

import inspect  # noqa: E402

import numpy as np  # noqa: E402
import torch  # noqa: E402
import ttnn  # noqa: E402
from mapper_cases import MAPPERS, shards_of  # noqa: E402
from tensorbin_cases import FIXTURES  # noqa: E402


def tensor_of(case):
    tiled = case.tile and {
        "layout": ttnn.TILE_LAYOUT,
        "tile": ttnn.Tile(case.tile[:2], case.tile[2]),
    }
    return ttnn.from_torch(torch.tensor(case.values()), getattr(ttnn, case.dtype), **tiled or {})


def describe(tensor):
    shard = tensor.host_buffer().get_shard(ttnn.MeshCoordinate(0, 0))
    return {
        "shape": tuple(tensor.shape),
        "padded_shape": tuple(tensor.padded_shape),
        "dtype": tensor.dtype.name.lower(),
        "tiled": tensor.layout == ttnn.TILE_LAYOUT,
        "bytes": np.from_dlpack(shard).tobytes() if tensor.volume() else b"",
        "values": ttnn.to_torch(tensor).double().numpy(),
    }


def keywords_of(name):
    """For each overload, the arguments that can be given by name. None if there is no such op."""
    owners = [ttnn, ttnn.transformer, ttnn.experimental]
    op = next((getattr(it, name) for it in owners if hasattr(it, name)), None)
    if op is None:
        return None
    op = getattr(op, "function", op)
    for function in (op, type(op).__call__):
        if hasattr(function, "__nb_signature__"):
            texts = [text.split(", /")[-1] for text, *_ in function.__nb_signature__]
            return [re.findall(r"[( ](\w+): ", text) for text in texts]
    parameters = inspect.signature(op).parameters.values()
    return [
        [it.name for it in parameters if it.kind in (it.POSITIONAL_OR_KEYWORD, it.KEYWORD_ONLY)]
    ]


def answer(folder):
    asked = pickle.loads((folder / "questions").read_bytes())
    cases = {}
    for case in asked["cases"]:
        tensor = tensor_of(case)
        ttnn.dump_tensor(folder / f"real-{case.name}.tensorbin", tensor)
        cases[case] = describe(tensor)
    small = torch.full((2, 3), 0.25)
    ttnn.dump_tensor(folder / "real-padded.tensorbin", ttnn.from_torch(small).pad_to_tile(7.0))
    answers = {
        "pad values": {
            value: describe(
                ttnn.from_torch(small, ttnn.bfloat8_b, layout=ttnn.TILE_LAYOUT, pad_value=value)
            )
            for value in (0.125, 100.0)
        },
        "cases": cases,
        "files": {name: describe(ttnn.load_tensor(folder / name)) for name in asked["files"]},
        "masks": {
            call: describe(getattr(ttnn, call[0])(*call[1:], ttnn.bfloat16))
            for call in asked["masks"]
        },
        "weights": {
            it: ttnn.create_group_norm_weight_bias_rm(torch.arange(1.0, it[0] + 1), *it).numpy()
            for it in asked["weights"]
        },
        "shards": {case: shards_of(ttnn, *case) for case in MAPPERS},
        "keywords": {name: keywords_of(name) for name in asked["ops"]},
    }
    (folder / "answers").write_bytes(pickle.dumps(answers))


def write_fixtures(folder):
    for case in FIXTURES:
        ttnn.dump_tensor(folder / f"{case.name}.tensorbin", tensor_of(case))


if __name__ == "__main__":
    {"fixtures": write_fixtures, "answers": answer}[sys.argv[1]](Path(sys.argv[2]))
