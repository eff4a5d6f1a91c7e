"""`tilewise.ttnn` against PyTorch in float64, with NaN in the padding of its inputs."""

import inspect
import operator
import re
from functools import reduce
from pathlib import Path

import numpy as np
import oracle
import pytest
import tilewise as tw
import torch
import torch.nn.functional as F
from tilewise import ttnn
from tilewise.ttnn import model_preprocessing
from tilewise.ttnn._op import OPS

# The layer only translates, so the reference backend would show nothing more.
pytestmark = pytest.mark.parametrize("backend", ["cpu", "fusion"], indirect=True)

DEVICE = ttnn.open_device(device_id=0)
TILE, ROWS = ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT
L1, DRAM = ttnn.L1_MEMORY_CONFIG, ttnn.DRAM_MEMORY_CONFIG
SHARDED = ttnn.L1_HEIGHT_SHARDED_MEMORY_CONFIG
GRID = ttnn.CoreGrid(y=2, x=4)
FORMS = [(ttnn.float32, TILE), (ttnn.bfloat16, TILE), (ttnn.bfloat16, ROWS), (ttnn.bfloat8_b, TILE)]
every_form = pytest.mark.parametrize("form", FORMS, ids=lambda it: f"{it[0].name}-{it[1].name}")


def values(*shape, seed=0):
    """Nonzero multiples of 1/64 within 2, which bfloat16 and bfloat8_b hold exactly."""
    rng = np.random.default_rng([seed, *shape])
    return torch.tensor(rng.integers(1, 128, shape) * rng.choice([-1, 1], shape) / 64)


def integers(limit, *shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).integers(0, limit, shape))


def put(source, dtype=ttnn.float32, layout=TILE):
    """Tensors, also in lists, go to the device. Integers become int32."""
    if isinstance(source, list):
        return [put(it, dtype, layout) for it in source]
    if not isinstance(source, torch.Tensor):
        return source
    dtype = dtype if source.is_floating_point() else ttnn.int32
    plain = tw.float32 if dtype.core.is_block_float else dtype.core
    array = source.detach().numpy().astype(oracle.numpy_dtype(plain))
    core = oracle.make(array, tw.TILE if layout is TILE else tw.ROW_MAJOR)
    return ttnn.Tensor.wrap(core.to(dtype.core), DEVICE)


def check(found, expected, dtype=None):
    """Each element is right but for one rounding to the dtype, and float32's error on the way."""
    if isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            check(*pair, dtype)
        return
    if expected is None:
        assert found is None
        return
    assert found.shape == expected.shape
    assert dtype in (None, found.dtype)
    got, wanted = ttnn.to_torch(found).double(), expected.detach().double()
    size = wanted.abs().nan_to_num(0, 0, 0)
    if found.dtype is ttnn.bfloat8_b:
        blocks = F.pad(torch.atleast_1d(size), (0, -found.shape[-1] % 16)).unflatten(-1, (-1, 16))
        largest = blocks.amax(-1).repeat_interleave(16, -1)[..., : found.shape[-1]]
        allowed = largest.reshape(size.shape) / 2**7
    else:
        allowed = size / 2**8 * (found.dtype is ttnn.bfloat16)
    right = ((got - wanted).abs() <= allowed + 1e-5 * (size + 1)) | (got == wanted)
    assert right.all(), f"{got[~right][:5]}, not {wanted[~right][:5]}"


def spoil(tensors):
    """Overwrites inputs, which shows in any result that aliases them."""
    for it in tensors:
        if isinstance(it, list):
            spoil(it)
        elif isinstance(it, ttnn.Tensor):
            it.core.fill_(77)


def named(path):
    return reduce(getattr, path.split("."), ttnn)


def case(name, expected, *args, **kwargs):
    return pytest.param(name, args, kwargs, expected, id=name)


def heads(x, count):
    return x.unflatten(-1, (count, -1)).transpose(-3, -2)


def normed(x, eps=1e-12):
    return F.layer_norm(x, x.shape[-1:], eps=eps)


def gelu_grad(grad, x, approximate):
    return [torch.ops.aten.gelu_backward(grad, x, approximate=approximate)]


X, Y, Z = (values(2, 1, 3, 5, 35, seed=seed) for seed in range(3))
ROW, OTHER_ROW, COLUMN = values(1, 35), values(1, 35, seed=1), values(3, 5, 1)
SMALL, POSITIVE, SPARSE = (X * 31).trunc() / 64, X.abs(), X.trunc()
W, BIAS, STACK = values(35, 18), values(1, 18), values(3, 35, 18)
QKV, Q, K, V = values(2, 5, 72), *(values(2, 4, 5, 6, seed=seed) for seed in range(3))
MASK, IDS, ROWS_GRAD = values(2, 1, 1, 6), integers(35, 2, 7), values(1, 1, 14, 18)
PLACES = values(2, 1, 3, 5, 35, seed=4).argsort(-1)[..., :4]
BITS, SHIFTS = integers(1000, 3, 35), integers(8, 3, 35, seed=1)

UNARY = {
    "abs atan ceil cos cosh erf exp exp2 expm1 floor frac neg reciprocal round sigmoid sign sin "
    "sinh square tan tanh trunc tril triu relu gelu hardsigmoid hardswish hardtanh mish silu elu "
    "softplus relu6 clone zeros_like ones_like": X,
    "acos asin log1p": SMALL,
    "log log2 log10 sqrt rsqrt": POSITIVE,
    "logical_not isnan isinf isfinite": SPARSE,
    "bitwise_not": BITS,
}
BINARY = {
    "add subtract multiply div maximum minimum atan2 remainder fmod rsub": (X, COLUMN),
    "eq ne lt le gt ge logical_and logical_or logical_xor": (SPARSE, Y.trunc()),
    "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift": (BITS, SHIFTS),
    "pow": (POSITIVE, Y),
    "lerp addcmul addcdiv": (X, Y, Z),
}
RELU = ttnn.UnaryWithParam(ttnn.UnaryOpType.RELU)
CASES = [
    *(
        case(name, (getattr(torch, name, None) or getattr(F, name))(*args), *args)
        for names, args in ({key: [it] for key, it in UNARY.items()} | BINARY).items()
        for name in names.split()
    ),
    *(
        case(f"{it}z", getattr(torch, it)(SPARSE, 0), SPARSE)
        for it in ["eq", "ne", "gt", "lt", "ge", "le"]
    ),
    case("swish", F.silu(X), X),
    case("identity", X, X),
    case("floor_div", X // Y, X, Y),
    case("div", torch.div(X, Y, rounding_mode="trunc"), X, Y, rounding_mode="trunc"),
    case("multiply", X * 0.3, X, 0.3),
    case("subtract", 1 - X, 1, X),
    case("pow", 10000**SMALL, 10000, SMALL),
    case("add", (X.abs() + Y).relu(), X, Y, activations=[RELU], input_tensor_a_activations=["abs"]),
    case("gelu", F.gelu(X, approximate="tanh"), X, variant=ttnn.GeluVariant.Tanh),
    case("gelu_bw", gelu_grad(Y, X, "none"), Y, X),
    case("gelu_bw", gelu_grad(Y, X, "tanh"), Y, X, approximate="tanh"),
    case("leaky_relu", F.leaky_relu(X, 0.3), X, 0.3),
    case("elu", F.elu(X, 0.3), X, alpha=0.3),
    case("softplus", F.softplus(X, 2, 1), X, beta=2, threshold=1),
    case("clamp", X.clamp(-0.5, 1), X, -0.5, 1),
    case("clamp", X.clamp(max=Y), X, max=Y),
    case("triu", X.triu(2), X, diagonal=2),
    case("addcmul", X + 3 * Y * Z, X, Y, Z, value=3),
    case("fill", X * 0 + 3, X, 3),
    case("full_like", X * 0 + 3, X, 3),
    case("where", torch.where(SPARSE != 0, Y, Z), SPARSE, Y, Z),
    case("where", torch.where(SPARSE != 0, -1, Z), SPARSE, -1, Z),
    case("where", torch.where(SPARSE != 0, 0.5, 2), SPARSE, 0.5, 2),
    *(
        case(name, function(X, dim, keepdim=keep), X, dim, keep)
        for name, function in [("sum", torch.sum), ("mean", torch.mean), ("max", torch.amax)]
        for dim, keep in [(-1, False), (-2, True), ((0, 3), False)]
    ),
    case("sum", X.sum() / 2, X, scalar=0.5),
    case("min", X.amin(2), X, dim=2),
    case("prod", X.prod(-2), X, -2),
    case("var", X.var(-1), X, -1, correction=True),
    case("var", X.var(2), X, 2),
    case("std", X.std(-1, correction=0), X, -1, correction=False),
    case("cumsum", X.cumsum(2), X, 2),
    case("cumsum", X.flip(-1).cumsum(-1).flip(-1), X, -1, reverse_order=True),
    case("softmax", X.softmax(-1), X),
    case("softmax", X.softmax(2), X, dim=2, numeric_stable=True),
    case("scale_mask_softmax", (X * 0.3 + ROW).softmax(-1), X, 0.3, ROW),
    case("layer_norm", normed(X) * ROW + OTHER_ROW, X, weight=ROW, bias=OTHER_ROW),
    case("layer_norm", normed(X + Y, 0.1), X, epsilon=0.1, residual_input_tensor=Y),
    case("rms_norm", F.rms_norm(X, [35], ROW[0], 0.1), X, epsilon=0.1, weight=ROW),
    case("rms_norm", F.rms_norm(X, [35], eps=1e-12) + ROW, X, bias=ROW),
    case("matmul", X @ W, X, W, core_grid=GRID),
    case("matmul", X @ STACK, X, STACK),
    case("matmul", X.mT @ Y, X, Y, transpose_a=True),
    case("matmul", (X @ Y.mT).relu(), X, Y, transpose_b=True, activation=RELU),
    case("linear", F.gelu(X @ W + BIAS), X, W, bias=BIAS, activation="gelu"),
    case("linear", (X @ W + BIAS).square(), X, W, bias=BIAS, activation="square"),
    case("linear", X @ STACK + BIAS, X, STACK, bias=BIAS),
    case("linear", X @ W + COLUMN, X, W, bias=COLUMN),
    case(
        "linear",
        (X @ W).relu(),
        X,
        W,
        program_config=ttnn.MatmulMultiCoreReuseMultiCastProgramConfig(fused_activation=RELU),
    ),
    case("embedding", W[IDS], IDS, W, padding_idx=0),
    case("embedding", W[IDS], IDS[:, None, None], W[None, None]),
    case(
        "embedding_bw",
        (W * 0).index_add(0, IDS.flatten(), ROWS_GRAD[0, 0])[None, None],
        IDS[:, None, None],
        W,
        ROWS_GRAD,
    ),
    case("reshape", X.reshape(7, -1, 2), X, (7, -1, 2)),
    case("reshape", X, X, ttnn.Shape(X.shape), [2, 1, 3, 32, 64]),
    case("permute", X.permute(1, 3, 4, 0, 2), X, (1, 3, 4, 0, 2)),
    case("transpose", X.transpose(0, -1), X, 0, -1),
    case("split", X.split(16, -1), X, 16, -1),
    case("split", X.split([1, 4], 3), X, [1, 4], dim=3),
    case("chunk", X.chunk(4, 3), X, 4, 3),
    case("slice", X[1:, :, :2, 1::2, 3::2], X, (1, 0, 0, 1, 3), (2, 1, 2, 5, 35), (1, 1, 1, 2, 2)),
    case("slice", W[1:3, 2:9], W, starts=(1, 2), ends=(3, 9)),
    case("concat", torch.cat([X, Y], -1), [X, Y], -1),
    case("concat", X, [X]),
    case("concat", torch.cat([W[:, :9], -W[:, :9], W[:, 9:], -W[:, 9:]], 1), [W, -W], 1, groups=2),
    case("stack", torch.stack([X, Y], 4), [X, Y], 4),
    case("pad", F.pad(X, (1, 2, 0, 3), value=1.5), X, [(0, 3), (1, 2)], 1.5),
    case("pad", F.pad(W, (2, 12, 0, 5), value=1), W, (40, 32), (0, 2), 1),
    case("pad", W, W, padding=((0, 0), (0, 0)), value=0),
    case("squeeze", X.squeeze(), X),
    case("squeeze", X.squeeze(1), X, (0, 1)),
    case("unsqueeze", X[..., None], X, -1),
    case("unsqueeze_to_4D", W[None, None], W),
    case("repeat", X.repeat(1, 2, 1, 2, 2), X, ttnn.Shape([1, 2, 1, 2, 2])),
    case("repeat_interleave", X.repeat_interleave(2, -1), X, 2, -1),
    case("expand", COLUMN.expand(3, 5, 40), COLUMN, (-1, 5, 40)),
    case("roll", X.roll(3, -1), X, 3, -1),
    case("gather", X.gather(-1, PLACES), X, -1, PLACES),
    case("scatter", X.scatter(-1, PLACES, Y[..., :4]), X, -1, PLACES, Y[..., :4]),
    case("scatter_add", X.scatter_add(-1, PLACES, Y[..., :4]), X, -1, PLACES, Y[..., :4]),
    case("tilize", X, X),
    case("tilize_with_zero_padding", X, X),
    case("tilize_with_val_padding", X, X, (2, 1, 3, 64, 64), 1),
    case("fill_implicit_tile_padding", X, X, 1),
    case("to_memory_config", X, X, L1),
    case("sharded_to_interleaved", X, X),
    case("reshard", X, X, L1),
    case("from_device", X, X),
    case(
        "transformer.split_query_key_value_and_split_heads",
        (heads(QKV[..., :24], 4), heads(QKV[..., 24:48], 4).mT, heads(QKV[..., 48:], 4)),
        QKV,
        num_heads=4,
    ),
    case(
        "experimental.nlp_create_qkv_heads",
        (heads(QKV, 4), heads(QKV[..., :36], 2).neg(), heads(QKV[..., 36:], 2).neg()),
        QKV[:, None],
        -QKV[:, None],
        num_heads=4,
        num_kv_heads=2,
        transpose_k_heads=False,
    ),
    case("transformer.concatenate_heads", QKV, heads(QKV, 4)),
    case("experimental.nlp_concat_heads", QKV[:, None], heads(QKV, 4)),
    case(
        "transformer.attention_softmax",
        (Q / 3 + MASK).softmax(-1),
        Q,
        head_size=9,
        attention_mask=MASK,
    ),
    case(
        "transformer.scaled_dot_product_attention",
        F.scaled_dot_product_attention(Q, K[:, :2], V[:, :2], is_causal=True, enable_gqa=True),
        *(Q, K[:, :2], V[:, :2]),
    ),
    case(
        "transformer.scaled_dot_product_attention",
        F.scaled_dot_product_attention(Q, K, V, MASK[..., :5], scale=0.3),
        *(Q, K, V),
        attn_mask=MASK[..., :5],
        is_causal=False,
        scale=0.3,
    ),
]
IN_PLACE = [
    case("add_", X + COLUMN, X, COLUMN),
    case("subtract_", X - Y, X, Y),
    case("multiply_", X * 3, X, 3),
    case("divide_", X / Y, X, Y),
    case("softmax_in_place", X.softmax(-1), X),
    case("scale_mask_softmax_in_place", (X * 2 + ROW).softmax(-1), X, 2, ROW),
    case(
        "transformer.attention_softmax_",
        (Q / 3 + MASK).softmax(-1),
        Q,
        head_size=9,
        attention_mask=MASK,
    ),
]


def call(name, args, kwargs, form):
    args, kwargs = put(list(args), *form), {key: put(it, *form) for key, it in kwargs.items()}
    return named(name)(*args, **kwargs), [*args, *kwargs.values()]


@pytest.mark.parametrize(("name", "args", "kwargs", "expected"), CASES)
def test_an_op_gives_torchs_values_in_a_tensor_of_its_own(name, args, kwargs, expected):
    for form in FORMS:
        found, inputs = call(name, args, kwargs, form)
        spoil(inputs)
        check(found, expected, ttnn.int32 if "bitwise" in name else form[0])


@pytest.mark.parametrize(("name", "args", "kwargs", "expected"), IN_PLACE)
def test_an_op_in_place_returns_its_input(name, args, kwargs, expected):
    for form in FORMS:
        found, inputs = call(name, args, kwargs, form)
        assert found is inputs[0]
        check(found, expected, form[0])


def test_no_op_is_forgotten():
    tabled = {named(it.values[0]) for it in CASES + IN_PLACE}
    tests = "".join(it.read_text() for it in Path(__file__).parent.glob("test_ttnn*.py"))
    called = set(re.findall(r"(?:ttnn|experimental|model_preprocessing)\.(\w+)\(", tests))
    left = {it.__name__ for it in OPS if it not in tabled} - called
    assert not {name for name in left if not name.startswith("moreh_")}


def test_the_names_that_models_use_exist():
    names = """sub mul divide clip Shape Tile Tensor TensorSpec CoreCoord CoreRange CoreRangeSet
    NdShardSpec ShardSpec MemoryConfig BufferType.L1_SMALL ShardOrientation.COL_MAJOR close_device
    EmbeddingsType.GENERIC MathFidelity.HiFi4 WormholeComputeKernelConfig Conv2dConfig bfloat4_b
    uint8 uint16 moreh_full_like model_preprocessing.ParameterDict model_preprocessing.ParameterList
    Tensor.get_layout Tensor.get_dtype Tensor.get_tile Tensor.storage_type Tensor.to_numpy"""
    assert all(named(it) is not None for it in names.split())
    public = [ttnn, ttnn.transformer, ttnn.experimental, model_preprocessing]
    assert all(any(vars(module).get(it.__name__) is it for module in public) for it in OPS)


@every_form
def test_operators_and_indexing(form):
    x, y = put([X, Y], *form)
    for name in ["add", "sub", "mul", "truediv", "eq", "ne", "lt", "le", "gt", "ge"]:
        apply = getattr(operator, name)
        found = [apply(x, y), apply(x, 0.5), apply(0.5, y)]
        check(found, [apply(X, Y), apply(X, 0.5), apply(0.5, Y)], form[0])
    keys = [1, np.s_[..., :1], np.s_[:, -1:], np.s_[..., 1::2], np.s_[...], (1, 0, 2, 4, 34)]
    found = [-x, x @ put(W, *form), x.reshape(30, -1), x.reshape([-1]), *(x[it] for it in keys)]
    spoil([x])
    check(found, [-X, X @ W, X.reshape(30, -1), X.flatten(), *(X[it] for it in keys)], form[0])


@every_form
def test_the_first_operand_or_the_keyword_gives_the_dtype(form):
    x = put(X, *form)
    for other in FORMS:
        y, w, bias, row = put([Y, W, BIAS, ROW], *other)
        product, plain, affine = X * Y, X @ W, X @ W + BIAS
        check([x * y, x @ w, ttnn.linear(x, w, bias=bias)], [product, plain, affine], form[0])
        check(ttnn.layer_norm(x, weight=row, bias=row), normed(X) * ROW + ROW, form[0])
        if form[1] is TILE:
            check(ttnn.linear(x, w, bias=bias, dtype=other[0]), affine, other[0])
            check(ttnn.multiply(x, y, dtype=other[0]), product, other[0])
            check(ttnn.typecast(x, other[0]), X, other[0])
            check(ttnn.typecast(x, form[0], other[0]), X, other[0])
            check(ttnn.to_dtype(x, other[0]), X, other[0])


@pytest.mark.parametrize("name", ["eq", "lt", "logical_or"])
@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.bfloat8_b, ttnn.uint8])
def test_a_comparison_broadcasts_both_ways(name, dtype):
    whole = integers(3, 2, 5, 35)
    for part in [whole[0], whole[:, :1], whole[..., :1], whole[0, 0, 0]]:
        for a, b in [(whole, part), (part, whole)]:
            found = named(name)(*(ttnn.from_torch(it, dtype, layout=TILE) for it in (a, b)))
            check(found, getattr(torch, name)(a, b), dtype)


def test_a_comparison_takes_a_number_that_the_dtype_cannot_hold():
    x = ttnn.from_torch(torch.tensor([0, 255]), ttnn.uint8)
    for found in [x < 256, x > -1, x != 256, ttnn.lt(x, 256), ttnn.gt(256, x)]:
        assert (found.dtype, found.to_list()) == (ttnn.uint8, [1, 1])


def test_floats_that_come_from_integers_stay_floats():
    x = put(BITS)
    check([ttnn.sqrt(x), x / 8, x * 0.5], [BITS.sqrt(), BITS / 8, BITS / 2], ttnn.float32)
    check(ttnn.sqrt(x * x, dtype=ttnn.int32), BITS, ttnn.int32)


@every_form
def test_the_output_of_a_binary_op_may_be_an_input_or_have_another_shape(form):
    x, y, column, squeezed = put([X, Y, COLUMN, X[:, 0]], *form)
    check(ttnn.rsub(x, y, output_tensor=squeezed), (Y - X)[:, 0], form[0])
    assert ttnn.maximum(column, y, output_tensor=y) is y
    check(y, torch.maximum(COLUMN, Y), form[0])
    assert ttnn.gt(x, 0, output_tensor=x) is x
    check(x, X > 0, form[0])
    with pytest.raises(ValueError, match="does not fit the output"):
        ttnn.add_(column, y)
    check(column, COLUMN)


def packed(tensor):
    return ttnn.typecast(tensor, ttnn.bfloat8_b).to_torch()


def in_dtypes(name, args, kwargs, first, rest, **more):
    """The first tensor of floats is of one dtype, and the others of another."""
    dtypes = iter([first])

    def place(it):
        is_float = isinstance(it, torch.Tensor) and it.is_floating_point()
        return put(it, next(dtypes, rest) if is_float else rest)

    found = named(name)(*map(place, args), **{k: place(it) for k, it in kwargs.items()}, **more)
    return found if isinstance(found, list | tuple) else [found]


ROUNDING = [
    *(it for it in CASES if "common" in inspect.signature(named(it.values[0])).parameters),
    case("add", None, X, Y, input_tensor_b_activations=["exp"]),
    case("multiply", None, X[0, 0, 0, 0, 0], Y),
    case("fill", None, X, 1.0079),
    case("pad", None, W, [(0, 1), (0, 1)], 1.0079),
    case("group_norm", None, X, num_groups=5, inplace=False),
    case("experimental.dropout", None, X, 0.25, 1.3, 1),
]


@pytest.mark.parametrize(("name", "args", "kwargs", "expected"), ROUNDING)
def test_a_result_in_block_floats_is_rounded_once(name, args, kwargs, expected):
    half, block = ttnn.bfloat16, ttnn.bfloat8_b
    exact = in_dtypes(name, args, kwargs, ttnn.float32, ttnn.float32)
    for first, more in [(half, {"dtype": block}), (block, {})]:
        found = in_dtypes(name, args, kwargs, first, half, **more)
        for ours, wide in zip(found, exact, strict=True):
            assert ours.dtype is not block or torch.equal(ours.to_torch(), packed(wide))


def test_outputs_and_operators_in_block_floats_are_rounded_once():
    x, half, y, w = put(X, ttnn.bfloat8_b), *put([X, Y, W], ttnn.bfloat16)
    for found, exact in [
        (x * y, X * Y),
        (x @ w, X @ W),
        (ttnn.multiply_(ttnn.clone(x), y), X * Y),
        (ttnn.multiply(half, y, output_tensor=ttnn.clone(x)), X * Y),
        (ttnn.cumsum(half, -1, out=ttnn.clone(x)), X.cumsum(-1)),
        (ttnn.matmul(half, w, optional_output_tensor=x @ w), X @ W),
    ]:
        assert found.dtype is ttnn.bfloat8_b
        assert torch.equal(found.to_torch(), packed(put(exact)))


@pytest.mark.parametrize("asked", [ttnn.bfloat16, ttnn.float32])
def test_a_wider_result_is_not_quantized_on_its_way(asked):
    x, y, stack = put([X, Y, STACK], ttnn.bfloat8_b)
    for function, args, expected in [
        (ttnn.matmul, (x, stack), X @ STACK),
        (ttnn.multiply, (x, y), X * Y),
        (ttnn.exp, (x,), X.exp()),
        (ttnn.sum, (x, -2), X.sum(-2)),
    ]:
        check(function(*args, dtype=asked), expected, asked)
        check(function(*args, output_tensor=put(expected * 0, asked)), expected, asked)


@every_form
def test_layouts(form):
    x = put(X, *form)
    plain = ttnn.bfloat16 if form[0] is ttnn.bfloat8_b else form[0]
    rows = [ttnn.untilize(x), ttnn.to_layout(x, ROWS)]
    rows += [ttnn.untilize_with_unpadding(x, (1, 0, 1, 3, 32))]
    check(rows, [X, X, X[:, :, :2, :4, :33]], plain)
    assert {it.layout for it in rows} == {ROWS}
    tiled = ttnn.to_layout(rows[0], TILE, form[0])
    check(tiled, X, form[0])
    assert (tiled.layout, tiled.padded_shape) == (TILE, [2, 1, 3, 32, 64])
    assert (tiled.volume(), tiled.logical_volume()) == (6 * 32 * 64, X.numel())
    largest = ttnn.argmax(x, -1)
    check(largest, X.argmax(-1), ttnn.uint32)
    assert largest.layout is ROWS


@pytest.mark.parametrize("value", [0, 1.5])
def test_padding_holds_the_value_that_was_asked_for(value):
    x = ttnn.from_torch(W.float(), layout=TILE, pad_value=7)
    for source in (x, put(W)):
        for found in [
            ttnn.fill_implicit_tile_padding(source, value),
            ttnn.tilize_with_val_padding(source, (64, 32), value),
            ttnn.permute(source, (0, 1), pad_value=value),
            ttnn.transpose(ttnn.transpose(source, 0, 1), 0, 1, pad_value=value),
            ttnn.reshape(source, (35, 18), pad_value=value),
            ttnn.slice(source, (0, 0), (35, 18), pad_value=value),
            ttnn.to_layout(source, ROWS).pad_to_tile(value).to(TILE),
        ]:
            assert found.shape == W.shape
            assert found.to_torch_with_padded_shape().equal(F.pad(W, (0, 14, 0, 29), value=value))
    assert ttnn.has_tile_padding(x)
    assert not ttnn.has_tile_padding(put(values(32, 5)), dim=0)


def test_a_copy_keeps_the_padding_unless_it_is_given_another():
    x = ttnn.ones([2, 2]).pad_to_tile(7)
    for found, padding in [
        (ttnn.tilize(x), 7),
        (ttnn.clone(ttnn.tilize(x)), 7),
        (ttnn.tilize_with_zero_padding(x), 0),
        (ttnn.to_layout(x, TILE, ttnn.float32, pad_value=3), 3),
    ]:
        expected = F.pad(torch.ones(2, 2), (0, 30, 0, 30), value=padding)
        assert torch.equal(found.to_torch_with_padded_shape().float(), expected)


def test_pad_and_unpad_on_the_host():
    padded = ttnn.Tensor(W.float()).pad([40, 32], [0, 0], 2)
    assert (padded.shape, padded.padded_shape) == ([35, 18], [40, 32])
    check(padded.unpad([30, 10], [38, 20]), F.pad(W, (0, 14, 0, 5), value=2)[30:38, 10:20])
    with pytest.raises(IndexError, match="beyond"):
        padded.unpad([0, 0], [41, 32])


@pytest.mark.parametrize("rank", range(2, 9))
def test_the_rank_round_trip(rank):
    source = values(*(2, 2, 2, 2, 2, 3, 30, 30)[-rank:]).bfloat16()
    there = ttnn.Tensor(source, ttnn.bfloat16).pad_to_tile(0).to(TILE).to(DEVICE)
    assert there.padded_shape == (*source.shape[:-2], 32, 32)
    assert there.cpu().to(ROWS).unpad_from_tile(source.shape).to_torch().equal(source)


def test_only_view_and_narrow_alias(layout):
    x = put(values(2, 32, 35), layout=TILE if layout.is_tiled else ROWS)
    aliases = [ttnn.view(x, (64, 35)), ttnn.narrow(x, 0, 1, 1)]
    check(aliases, [values(2, 32, 35).flatten(0, 1), values(2, 32, 35)[1:]])
    spoil([x])
    check(aliases, [torch.full((64, 35), 77), torch.full((1, 32, 35), 77)])


def test_a_device_holds_a_copy():
    source = W.float()
    host = ttnn.from_torch(source)
    moved = [ttnn.from_torch(source, device=DEVICE), ttnn.to_device(host, DEVICE)]
    source.zero_()
    ttnn.to_torch(moved[0]).zero_()
    check([host, *moved], [source, W, W])
    assert [ttnn.is_tensor_storage_on_device(it) for it in (host, *moved)] == [False, True, True]
    assert (moved[1].device(), ttnn.from_device(moved[1]).device()) == (DEVICE, None)


@pytest.mark.parametrize(
    ("given", "dtype"),
    [
        (torch.float32, ttnn.float32),
        (torch.bfloat16, ttnn.bfloat16),
        (torch.float16, ttnn.bfloat16),
        (torch.int64, ttnn.uint32),
        (torch.int32, ttnn.int32),
        (torch.int16, ttnn.uint16),
        (torch.bool, ttnn.uint8),
    ],
)
def test_dtypes_from_torch(given, dtype):
    for layout in (TILE, ROWS):
        check(ttnn.from_torch(IDS.to(given), layout=layout), IDS.to(given), dtype)


def test_tensors_from_other_sources():
    check(ttnn.from_torch(W.clone().requires_grad_().T, ttnn.bfloat8_b, layout=TILE), W.T)
    listed = ttnn.Tensor([1, 2, 3, 4], [2, 2], ttnn.bfloat16, TILE, DEVICE)
    assert (listed.to_list(), listed[1, 0].item(), listed.device()) == ([[1, 2], [3, 4]], 3, DEVICE)
    assert ttnn.to_torch(put(W[None, None]), torch.float64, torch_rank=2).equal(W)
    small = ttnn.from_torch(W, ttnn.bfloat16, layout=TILE, tile=ttnn.Tile([8, 16]))
    assert (small.padded_shape, small.tile) == ([40, 32], ttnn.Tile([8, 16]))
    check(ttnn.from_torch(W, spec=small.spec), W, ttnn.bfloat16)
    assert ttnn.from_torch(torch.tensor(1.0), layout=TILE).padded_shape == [32, 32]
    assert ttnn.from_torch(torch.zeros(0, 5), layout=TILE).padded_shape == [0, 32]
    assert (repr(small.shape), small.shape[-4], small.shape.rank) == ("Shape([35, 18])", 1, 2)


@every_form
def test_new_tensors(form):
    shape, where = (2, 1, 1, 3, 35), {"dtype": form[0], "layout": form[1], "device": DEVICE}
    made = [ttnn.zeros(shape, **where), ttnn.ones(shape, **where), ttnn.full(shape, 2, **where)]
    check(made, [torch.full(shape, it) for it in range(3)], form[0])
    check(ttnn.arange(1, 70, 2, **where), torch.arange(1, 70, 2), form[0])
    check(ttnn.arange(5), torch.arange(5), ttnn.bfloat16)
    random = [ttnn.rand(shape, low=2, high=3, seed=5, **where) for _ in range(2)]
    first, second = map(ttnn.to_torch, random)
    assert first.equal(second)
    assert 2 <= first.min() < 2.1 < 2.9 < first.max() <= 3
    for it in [*made, *random, ttnn.empty(shape, **where), ttnn.empty_like(made[0])]:
        assert (it.shape, it.dtype, it.layout, it.device()) == (shape, *form, DEVICE)


@pytest.mark.parametrize("dtype", [ttnn.bfloat16, ttnn.float32])
def test_rand_stays_below_its_bound(dtype):
    values = ttnn.to_torch(ttnn.rand([1000, 100], DEVICE, dtype=dtype, low=1, high=2, seed=1))
    assert 1 <= values.min() < values.max() < 2


@every_form
def test_preallocated_outputs(form):
    x, out = put([X, Y], *form)
    assert ttnn.exp(x, output_tensor=out) is out
    check(out, X.exp())
    ttnn.copy(x, out)
    check(out, X)
    with pytest.raises(ValueError, match="does not fit"):
        ttnn.matmul(x, put(W), optional_output_tensor=out)


@every_form
def test_dropout(form):
    x = put(X, *form)
    first, again, other = (ttnn.experimental.dropout(x, 0.25, 2, seed) for seed in (1, 1, 2))
    kept = ttnn.to_torch(first) != 0
    check([first, again], [X * 2 * kept] * 2, form[0])
    assert 0.7 < kept.double().mean() < 0.8
    assert not kept.equal(ttnn.to_torch(other) != 0)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: ttnn.from_torch(torch.tensor([-1])),
        lambda: ttnn.from_torch(torch.tensor([2**32])),
        lambda: ttnn.from_torch(torch.tensor([2**31]), ttnn.int32, layout=TILE),
        lambda: ttnn.Tensor([256], [1], ttnn.uint8, ROWS),
        lambda: ttnn.typecast(put(BITS), ttnn.uint8),
        lambda: ttnn.copy(put(BITS), ttnn.zeros(BITS.shape, ttnn.uint8)),
        lambda: put(BITS) + 2**31,
        lambda: ttnn.where(put(BITS), -1, ttnn.from_torch(BITS)),
        lambda: ttnn.full([2], 256, ttnn.uint8),
        lambda: ttnn.full([2], -1, optional_tensor=ttnn.zeros([2], ttnn.uint32)),
        lambda: ttnn.arange(300, dtype=ttnn.uint8),
    ],
)
def test_an_integer_that_does_not_fit_is_an_error(attempt):
    with pytest.raises((ValueError, OverflowError), match=r"fit|range"):
        attempt()


def test_what_is_unknown_is_an_error_that_says_so():
    for function in OPS:
        with pytest.raises(TypeError, match=f"{function.__name__} has no argument 'speed'"):
            function(speed=1)
    with pytest.raises(TypeError, match="no setting 'speed'"):
        ttnn.Conv2dConfig(speed=1)
    for path in ["x", "transformer.x", "experimental.x", "operations.moreh.x", "device.x"]:
        with pytest.raises(AttributeError, match=f"does not implement ttnn.{path}"):
            named(path)
    with pytest.raises(ValueError, match="activation 'sparkle'"):
        ttnn.matmul(put(X), put(W), activation="sparkle")
    with pytest.raises(TypeError, match="exp takes ttnn tensors"):
        ttnn.exp(X)
    with pytest.raises(TypeError, match="not a TT-NN dtype"):
        ttnn.from_torch(X, torch.float32)


@pytest.mark.parametrize(
    ("strategy", "shard"), [("HEIGHT", [32, 512]), ("WIDTH", [256, 64]), ("BLOCK", [128, 128])]
)
def test_memory_configs_are_reported_back(strategy, shard):
    config = ttnn.create_sharded_memory_config((2, 128, 512), GRID, ttnn.ShardStrategy[strategy])
    spec = config.shard_spec
    assert (spec.shape, spec.num_cores(), config.buffer_type) == (shard, 8, ttnn.BufferType.L1)
    assert config.memory_layout is ttnn.TensorMemoryLayout[f"{strategy}_SHARDED"]
    x = put(W)
    for it in [
        ttnn.to_memory_config(x, config),
        ttnn.interleaved_to_sharded(x, config),
        ttnn.interleaved_to_sharded(x, GRID, shard, config.memory_layout, spec.orientation),
        ttnn.from_torch(W, device=DEVICE, memory_config=config),
        ttnn.neg(ttnn.neg(x, memory_config=config)),
    ]:
        check(it, W)
        assert ttnn.get_memory_config(it) == it.spec.memory_config == config
        assert ttnn.is_sharded(it)
        assert ttnn.sharded_to_interleaved(it, L1).memory_config() == L1
    assert (x.memory_config(), x.is_sharded()) == (DRAM, False)


def test_deallocate():
    x = put(W)
    same, moved = ttnn.reshape(x, W.shape), ttnn.reallocate(x, L1)
    check(moved, W)
    ttnn.deallocate(moved)
    check(same, W)
    assert [it.is_allocated() for it in (x, moved, same)] == [False, False, True]
    with pytest.raises(RuntimeError, match="not allocated"):
        ttnn.exp(moved)


def test_calls_that_tune_the_card_change_nothing():
    with ttnn.manage_device(0) as device:
        ttnn.enable_program_cache(device)
        config = ttnn.init_device_compute_kernel_config(
            device.arch(), math_fidelity=ttnn.MathFidelity.LoFi, fp32_dest_acc_en=False
        )
        check(ttnn.matmul(put(X), put(W), compute_kernel_config=config), X @ W)
        ttnn.synchronize_device(device)
        ttnn.disable_and_clear_program_cache(device)
        assert device.num_program_cache_entries() == 0
    check(ttnn.get_fallback_function(ttnn.reshape)(put(W), (18, 35)), W.reshape(18, 35))


@every_form
@pytest.mark.parametrize(("channels", "groups", "cores"), [(64, 4, 1), (80, 8, 4), (320, 32, 2)])
def test_group_norm_with_packed_weights(form, channels, groups, cores):
    x, weight, bias = values(2, 1, 7, channels), values(channels), values(channels, seed=1)
    expected = F.group_norm(x.movedim(-1, 1), groups, weight, bias, 1e-12).movedim(1, -1)
    packed = [ttnn.create_group_norm_weight_bias_rm(it, channels, cores) for it in (weight, bias)]
    chunks = F.pad(weight.reshape(cores, -1), (0, -(channels // cores) % 32))
    assert packed[0].equal(chunks.reshape(1, 1, -1, 32))
    mask = ttnn.create_group_norm_input_mask(channels, groups, cores, ttnn.bfloat8_b)
    prepared = ttnn.dram_group_norm_params_from_torch([weight, bias], channels, groups, DEVICE)
    for (scale, shift), given in [(put(packed, ttnn.bfloat16, ROWS), mask), prepared]:
        found = ttnn.group_norm(
            put(x, *form), num_groups=groups, input_mask=given, weight=scale, bias=shift
        )
        check(found, expected, form[0])


@pytest.mark.parametrize(
    ("layout", "memory", "options", "overwrites"),
    [
        (ROWS, SHARDED, {}, True),
        (ROWS, SHARDED, {"inplace": True, "output_layout": ROWS, "memory_config": DRAM}, True),
        (ROWS, SHARDED, {"inplace": False}, False),
        (ROWS, SHARDED, {"output_layout": TILE}, False),
        (ROWS, SHARDED, {"dtype": ttnn.float32}, False),
        (ROWS, DRAM, {}, False),
        (TILE, SHARDED, {}, False),
    ],
)
def test_group_norm_is_in_place_where_the_cards_is(layout, memory, options, overwrites):
    source = values(2, 1, 32, 64)
    expected = F.group_norm(source.movedim(-1, 1), 4, eps=1e-12).movedim(1, -1)
    x = ttnn.to_memory_config(put(source, ttnn.bfloat16, layout), memory)
    alias = ttnn.view(x, x.shape)
    found = ttnn.group_norm(x, num_groups=4, **options)
    check(found, expected, options.get("dtype", ttnn.bfloat16))
    check(alias, expected if overwrites else source)
    assert (found is x) == overwrites
    assert (found.layout, found.memory_config()) == (options.get("output_layout", layout), memory)


def test_group_norm_masks():
    expected = torch.zeros(1, 8, 32, 64)
    for group, start in enumerate([0, 10, 20, 30] * 2):
        expected[0, group, :, start : start + 10] = 1
    check(ttnn.create_group_norm_input_mask(80, 8, 2), expected, ttnn.bfloat16)
    check(ttnn.create_group_norm_input_negative_mask(80, 8, 2), 1 - expected)
    schemes = [ttnn.TensorMemoryLayout[f"{it}_SHARDED"] for it in ("HEIGHT", "BLOCK")]
    across = ttnn.ShardOrientation.ROW_MAJOR
    assert [ttnn.get_group_norm_cores_across_channel(it, GRID, across) for it in schemes] == [1, 4]


@every_form
@pytest.mark.parametrize(
    ("kernel", "stride", "padding", "dilation", "groups"),
    [((1, 1), (1, 1), (0, 0), (1, 1), 1), ((3, 2), (2, 1), (1, 2), (1, 2), 2)],
)
def test_conv2d(form, kernel, stride, padding, dilation, groups):
    x, weight, bias = values(2, 6, 7, 9), values(10, 6 // groups, *kernel), values(10)
    expected = F.conv2d(x, weight, bias, stride, padding, dilation, groups).relu()
    found, size, (_, kept) = ttnn.conv2d(
        input_tensor=put(x.permute(0, 2, 3, 1), *form),
        weight_tensor=ttnn.from_torch(weight, ttnn.bfloat16),
        bias_tensor=ttnn.from_torch(bias.reshape(1, 1, 1, -1), ttnn.bfloat16),
        device=DEVICE,
        in_channels=6,
        out_channels=10,
        batch_size=2,
        input_height=7,
        input_width=9,
        kernel_size=kernel,
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
        conv_config=ttnn.Conv2dConfig(activation=RELU, act_block_h_override=32),
        return_output_dim=True,
        return_weights_and_bias=True,
    )
    check(found, expected.permute(0, 2, 3, 1).reshape(1, 1, -1, 10), form[0])
    assert (size, found.layout, kept.shape[-1]) == (expected.shape[2:], TILE, 10)


def test_model_preprocessing():
    nn = torch.nn
    layers = nn.ModuleList([nn.Linear(3, 5), nn.LayerNorm(5), nn.Linear(5, 2)])
    model = nn.ModuleDict({"table": nn.Embedding(4, 3), "layers": layers, "head": nn.Linear(2, 2)})

    def custom(module, name):
        return {"own": {"weight": ttnn.from_torch(module.weight)}} if name == "head" else {}

    tree = model_preprocessing.preprocess_model_parameters(
        model_name="tiny",
        initialize_model=lambda: model,
        custom_preprocessor=custom,
        convert_to_ttnn=lambda module, name: name != "layers.2",
        device=DEVICE,
    )
    first, bf16 = layers[0], {"dtype": ttnn.bfloat16}
    expected = [first.weight.T, first.bias[None], layers[1].weight[None], model.table.weight]
    found = [
        tree.layers[0].weight,
        tree["layers"][0]["bias"],
        tree.layers[1].weight,
        tree.table.weight,
    ]
    check(found, expected, ttnn.bfloat16)
    assert [(it.layout, it.device()) for it in found] == [(TILE, DEVICE)] * 3 + [(ROWS, DEVICE)]
    check(tree.head.own.weight, model.head.weight, ttnn.float32)
    assert tree.layers[2].weight.equal(layers[2].weight.T)
    alone = [
        model_preprocessing.preprocess_linear_weight(first.weight, **bf16),
        model_preprocessing.preprocess_linear_bias(first.bias, **bf16),
        model_preprocessing.preprocess_layernorm_parameter(layers[1].weight, **bf16),
        model_preprocessing.preprocess_embedding_weight(model.table.weight, **bf16),
    ]
    check(alone, expected, ttnn.bfloat16)
    assert model_preprocessing.move_to_device(alone[0], DEVICE).device() is DEVICE
    args = model_preprocessing.infer_ttnn_module_args(
        model=nn.Sequential(nn.Conv2d(3, 4, 3, 2), nn.GroupNorm(2, 4)),
        run_model=lambda model: model(torch.zeros(1, 3, 9, 11)),
        device=DEVICE,
    )
    assert (args[0].stride, args[0].input_width, args[1].input_width) == ((2, 2), 11, 5)


@every_form
def test_files_and_the_cache(form, tmp_path):
    ttnn.dump_tensor(tmp_path / "x.tensorbin", put(X, *form))
    loaded = ttnn.load_tensor(tmp_path / "x.tensorbin", device=DEVICE)
    check(loaded, X, form[0])
    assert (loaded.layout, loaded.device()) == (form[1], DEVICE)
    with pytest.raises(ValueError, match=r"\.tensorbin"):
        ttnn.dump_tensor(tmp_path / "x.bin", loaded)

    def cached(source):
        where = {"layout": form[1], "device": DEVICE, "memory_config": L1}
        name = tmp_path / "cache" / "w"
        return ttnn.as_tensor(source, form[0], **where, cache_file_name=name, preprocess=torch.t)

    check([cached(W), again := cached(-W)], [W.T, W.T], form[0])
    assert again.memory_config() == L1
    (file,) = (tmp_path / "cache").iterdir()
    assert file.name == f"w_dtype_{form[0].name}_layout_{form[1].name}.tensorbin"
    start = file.read_bytes()[:20]
    file.unlink()
    file.write_bytes(start)
    check(cached(-W), -W.T)


def test_other_spellings_of_arguments():
    x = ttnn.from_torch(torch.tensor([1.26, -3.5]))
    assert ttnn.maximum(x, input_b=2).to_list() == [2, 2]
    assert ttnn.round(x, decimals=1).to_list() == pytest.approx([1.3, -3.5])
    assert ttnn.typecast(x, input_dtype=x.dtype, output_dtype=ttnn.int32).to_list() == [1, -3]
    with pytest.raises(TypeError, match="no argument 'scalar'"):
        ttnn.fmod(x, input_tensor_b=1, scalar=2)


def test_a_mask_that_is_not_causal_is_its_first_row():
    scores, mask = torch.randn(2, 1, 64, 64), torch.randn(2, 1, 64, 64)
    x, row = ttnn.from_torch(scores, layout=ttnn.TILE_LAYOUT), mask[:, :, :1]
    for given, layout, causal, added in [
        (mask[:, :, :32], ttnn.TILE_LAYOUT, False, row),
        (row.reshape(2, 1, 2, 32), ttnn.ROW_MAJOR_LAYOUT, False, row),
        (mask, ttnn.TILE_LAYOUT, True, mask),
    ]:
        options = {"attention_mask": ttnn.from_torch(given, layout=layout), "causal_mask": causal}
        found = ttnn.transformer.attention_softmax_(ttnn.clone(x), **options)
        torch.testing.assert_close(found.to_torch(), (scores + added).softmax(-1))


@pytest.mark.parametrize(
    "name", ["gelu", "sigmoid", "elu", "softplus", "softmax", "layer_norm", "rms_norm"]
)
def test_a_wider_result_is_not_quantized_first(name):
    x, function = ttnn.from_torch(torch.randn(5, 40), ttnn.bfloat4_b), getattr(ttnn, name)
    expected = function(ttnn.typecast(x, ttnn.float32)).to_torch()
    assert torch.equal(function(x, dtype=ttnn.float32).to_torch(), expected)


def test_another_memory_config_is_another_tensor():
    device = ttnn.open_device(device_id=0)
    x, l1 = ttnn.ones([2], device=device), ttnn.L1_MEMORY_CONFIG
    for moved in [ttnn.to_device(x, device, l1), ttnn.to_layout(x, x.layout, memory_config=l1)]:
        ttnn.copy_host_to_device_tensor(ttnn.zeros([2]), moved)
        assert (ttnn.move(moved).to_list(), x.to_list()) == ([0, 0], [1, 1])


def test_reshape_can_make_rows_padding():
    values = torch.randn(1, 1, 32, 32)
    x = ttnn.reshape(ttnn.from_torch(values, layout=ttnn.TILE_LAYOUT), [1, 1, 3, 32], values.shape)
    assert torch.equal(x.to_torch(), values[:, :, :3])


def test_files_keep_padding_or_refuse_it(tmp_path):
    x = ttnn.ones([2, 2])
    ttnn.dump_tensor(tmp_path / "x.tensorbin", x.pad_to_tile(7))
    found = ttnn.load_tensor(tmp_path / "x.tensorbin").to_torch_with_padded_shape()
    assert torch.equal(found, x.pad_to_tile(7).to_torch_with_padded_shape())
    with pytest.raises(NotImplementedError, match="padding beyond"):
        ttnn.dump_tensor(tmp_path / "x.tensorbin", x.pad([4, 4], [1, 1], 0))


def test_what_the_card_would_refuse_by_type():
    for call in [
        lambda: ttnn.add(ttnn.ones([2]), torch.ones(2)),
        lambda: ttnn.ones([2], device=0),
        lambda: ttnn.from_torch(torch.ones(2), memory_config="L1"),
    ]:
        with pytest.raises(TypeError, match="is not a"):
            call()


def test_a_dtype_is_used_or_refused():
    x, l1 = ttnn.ones([2, 2]), ttnn.L1_MEMORY_CONFIG
    assert ttnn.interleaved_to_sharded(x, l1, dtype=ttnn.float32).dtype == ttnn.float32
    with pytest.raises(TypeError, match="no dtype"):
        ttnn.softmax_in_place(x, dtype=ttnn.float32)
