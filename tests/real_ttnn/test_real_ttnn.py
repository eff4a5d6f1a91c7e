"""Against the real ttnn package, which runs in another Python. Start it with `make test-ttnn`."""

import inspect
import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tilewise as tw
import torch
from mapper_cases import MAPPERS, shards_of
from tensorbin_cases import BLOCK_FLOATS, DTYPES, FIXTURES, Case
from test_tensorbin import tensor_of
from tilewise import ttnn
from tilewise.ttnn._op import COMMON, OPS, SPELLINGS

TILES = [(h, w, False) for h in (32, 16, 8, 4, 2, 1) for w in (32, 16)]
TILES += [(h, w, True) for h in (32, 16) for w in (32, 16)]
CASES = [
    *FIXTURES,
    *(
        Case(dtype, (2, 33, 50), tile)
        for dtype in ["bfloat16", "float32", *BLOCK_FLOATS]
        for tile in TILES
    ),
    *(
        Case(dtype, shape)
        for dtype in DTYPES + BLOCK_FLOATS
        for shape in [(), (33,), (2, 1, 3, 2, 33, 5)]
    ),
    *(
        Case(dtype, (300, 500), kind=kind)
        for dtype in ["bfloat16", *BLOCK_FLOATS]
        for kind in ["plain", "ties", "specials", "tiny", "huge"]
    ),
]
CASES = list(dict.fromkeys(CASES))
GROUPS = [
    (320, 32, 4),
    (64, 2, 1),
    (1280, 32, 8),
    (640, 32, 8),
    (96, 32, 1),
    (256, 4, 2),
    (480, 8, 2),
    (1920, 32, 4),
]
MASKS = [
    (f"create_group_norm_input_{kind}", *it) for kind in ("mask", "negative_mask") for it in GROUPS
]
WEIGHTS = [(channels, cores) for channels, _, cores in GROUPS]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ttnn")


@pytest.fixture(scope="module")
def real(folder):
    files = {f"{case.name}.tensorbin": tensor_of(case) for case in CASES}
    files["padded.tensorbin"] = tw.ones((2, 3)).pad_to_tile(7)
    files["empty.tensorbin"] = tw.ones((0, 3))
    for name, tensor in files.items():
        tw.save(folder / name, tensor)
    asked = {"cases": CASES, "files": list(files), "masks": MASKS, "weights": WEIGHTS}
    (folder / "questions").write_bytes(pickle.dumps(asked | {"ops": [op.__name__ for op in OPS]}))
    script = Path(__file__).with_name("real_side.py")
    # ttnn leaves logs in the folder that it runs in.
    python = os.path.abspath(os.environ["REAL_TTNN"])
    subprocess.run([python, script, "answers", folder], check=True, cwd=folder)
    return pickle.loads((folder / "answers").read_bytes())


def assert_described(tensor, real):
    assert (tensor.shape, tensor.padded_shape) == (real["shape"], real["padded_shape"])
    assert (tensor.dtype.name, tensor.layout.is_tiled) == (real["dtype"], real["tiled"])
    assert tensor.tobytes() == real["bytes"]
    np.testing.assert_array_equal(tensor.double().numpy(), real["values"], strict=True)


@each_case
def test_bytes_and_values_are_ttnns(case, real):
    assert_described(tensor_of(case), real["cases"][case])


@each_case
def test_ttnn_loads_our_files(case, real):
    assert_described(tensor_of(case), real["files"][f"{case.name}.tensorbin"])


@each_case
def test_we_load_ttnns_files(case, real, folder):
    assert_described(tw.load(folder / f"real-{case.name}.tensorbin"), real["cases"][case])


def test_ttnn_loads_rows_that_are_padded_to_a_tile(real):
    found = real["files"]["padded.tensorbin"]
    assert (found["shape"], found["padded_shape"]) == ((2, 3), (32, 32))
    assert (
        found["bytes"]
        == np.pad(np.ones((2, 3), "f4"), [(0, 30), (0, 29)], constant_values=7).tobytes()
    )


def test_we_load_rows_that_are_padded_to_a_tile(real, folder):
    assert tw.load(folder / "real-padded.tensorbin").tolist() == [[0.25] * 3] * 2


def test_ttnn_loads_an_empty_tensor(real):
    assert_described(tw.ones((0, 3)), real["files"]["empty.tensorbin"])


def test_only_a_pad_value_that_would_raise_an_exponent_makes_a_difference(real):
    x = tw.full((2, 3), 0.25)
    assert_described(x.to(tw.bfloat8_b, pad_value=0.125), real["pad values"][0.125])
    assert x.to(tw.bfloat8_b, pad_value=100).tolist() == x.tolist()
    assert not real["pad values"][100]["values"].any()


@pytest.mark.parametrize("case", FIXTURES, ids=lambda case: case.name)
def test_the_fixtures_are_what_ttnn_writes(case, real, folder):
    stored = Path(__file__).parents[1] / "fixtures" / f"{case.name}.tensorbin"
    assert stored.read_bytes() == (folder / f"real-{case.name}.tensorbin").read_bytes()


@pytest.mark.parametrize("call", MASKS, ids=str)
def test_group_norm_masks(call, real):
    assert_described(getattr(ttnn, call[0])(*call[1:], ttnn.bfloat16).core, real["masks"][call])


@pytest.mark.parametrize("sizes", WEIGHTS, ids=str)
def test_group_norm_weights(sizes, real):
    found = ttnn.create_group_norm_weight_bias_rm(torch.arange(1.0, sizes[0] + 1), *sizes)
    np.testing.assert_array_equal(found.numpy(), real["weights"][sizes], strict=True)


@pytest.mark.parametrize("case", MAPPERS, ids=str)
def test_mappers_give_the_same_shards(case, real):
    assert shards_of(ttnn, *case) == real["shards"][case]


# The keywords that Tilewise refuses.
LACKING = {
    "div": "input_tensor_a_activations input_tensor_b_activations",
    "pow": "activations input_tensor_a_activations input_tensor_b_activations",
    "prod": "dims",
    "scatter": "reduce",
    "linear": "in0_column_offset",
    "slice": "num_devices slice_dim",
    "interleaved_to_sharded": "grid preallocated_output shard_orientation shard_scheme shard_shape",
    "create_group_norm_input_mask": "rows_in_last_tile tile_height tile_width",
    "create_group_norm_input_negative_mask": "tile_height tile_width",
    "nlp_create_qkv_heads": "kv_tied output_tensors",
    "split_query_key_value_and_split_heads": "use_falcon7b_backend",
    "scaled_dot_product_attention": "attention_sink attn_mask_block_map cu_window_seqlens "
    "output_concat_heads sliding_window_size windowed_q_token_offset "
    "windowed_q_token_offset_tensor",
}


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.__name__)
def test_each_keyword_of_the_real_op_is_accepted(op, real):
    overloads = real["keywords"][op.__name__]
    assert overloads, "ttnn has no such op"
    parameters = inspect.signature(op).parameters
    known = set(parameters) | (COMMON if "common" in parameters else set())
    known |= {other for other, name in SPELLINGS.items() if name in known}
    missing = sorted({name for names in overloads for name in names} - known)
    assert missing == LACKING.get(op.__name__, "").split()
