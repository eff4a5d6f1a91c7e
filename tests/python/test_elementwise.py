import itertools
import operator

import numpy as np
import pytest
import tilewise as tw
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from oracle import (
    DTYPES,
    FLOATS,
    assert_close,
    assert_same,
    cpu_only,
    from_torch,
    make,
    normal,
    numpy_dtype,
    random_bits,
    to_torch,
    torch_dtype,
    wide,
)
from strategies import broadcast_from, dtypes, shapes, small_numbers, views

# PyTorch has no arithmetic for the wider unsigned dtypes.
TORCH_DTYPES = [dtype for dtype in DTYPES if dtype not in (tw.uint16, tw.uint32, tw.uint64)]
INTEGERS = [dtype for dtype in DTYPES if dtype.name.lstrip("u").startswith("int")]
SPECIALS = [
    0.0,
    -0.0,
    1,
    -1,
    0.5,
    -0.5,
    2,
    -2,
    2.5,
    -3,
    1e-42,
    88.7,
    -104,
    1e30,
    -1e30,
    np.inf,
    -np.inf,
    np.nan,
]


def assert_equal(tensor, expected):
    """As `assert_same`, but any NaN is as good as another, and so is either zero."""
    assert torch_dtype(tensor.dtype) == expected.dtype
    found = torch.from_dlpack(tensor.to("cpu"))
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


EXACT_BINARY = """add sub mul maximum minimum eq ne lt le gt ge logical_and logical_or logical_xor
    bitwise_and bitwise_or bitwise_xor"""
EXACT_UNARY = """neg abs sign square floor ceil round trunc frac relu isnan isinf isfinite
    logical_not bitwise_not nan_to_num"""


@given(shapes(), st.data())
def test_any_mix_of_layouts_views_and_broadcasts(shape, data):
    dtype = data.draw(st.sampled_from([*FLOATS, tw.int8, tw.int64]))
    (a, x), (b, y), (c, z) = (
        data.draw(views(data.draw(broadcast_from(shape)), kind, values=small_numbers))
        for kind in (dtype, dtype, tw.bool)
    )
    assert_same(a - b, x - y, a.layout)
    assert_same(a < b, x < y, a.layout)
    assert_same(tw.where(c, a, b), np.where(z, x, y), c.layout)
    out, _ = data.draw(views(np.broadcast_shapes(x.shape, y.shape), dtype))
    assert tw.sub(a, b, out=out) is out
    assert_same(out, x - y)


@given(views(dtype=tw.float32, values=small_numbers), st.data())
def test_a_write_in_place_leaves_its_neighbours_alone(pair, data):
    tensor, array = pair
    key = tuple(
        slice(data.draw(st.integers(0, 2)), data.draw(st.integers(1, 70))) for _ in array.shape
    )
    tensor[(*key, ...)].add_(1)
    array[(*key, ...)] += 1
    assert_same(tensor, array)


@pytest.mark.parametrize("name", EXACT_BINARY.split())
def test_promotion_between_all_dtypes(name):
    shapes = [((37,), (37,)), ((37,), ()), ((), ())]
    for first, second, (left, right) in itertools.product(TORCH_DTYPES, TORCH_DTYPES, shapes):
        x, y = small_numbers(left, first, 0), small_numbers(right, second, 1)
        if first is tw.uint8 and not right and left:
            y = np.abs(y) if second is not tw.bool else y
        try:
            expected = getattr(torch, name)(to_torch(x), to_torch(np.asarray(y)))
        except RuntimeError:
            if name != "sub" or first is second:
                with pytest.raises(TypeError):
                    getattr(tw, name)(make(x), make(y))
        else:
            assert_equal(getattr(tw, name)(make(x), make(y)), expected)


@pytest.mark.parametrize("dtype", TORCH_DTYPES)
@pytest.mark.parametrize("number", [True, 3, 0.1])
def test_numbers_on_either_side(dtype, number, layout):
    array = np.linspace(0.1, 6, 60).astype(numpy_dtype(dtype))
    array[array == 0] = 1
    for op in (operator.mul, operator.truediv, operator.eq, operator.lt, operator.ge, operator.add):
        for apply in (lambda x, op=op: op(x, number), lambda x, op=op: op(number, x)):
            result, expected = apply(make(array, layout)), apply(to_torch(array))
            assert result.layout == layout
            assert torch_dtype(result.dtype) == expected.dtype
            if result.dtype.is_floating_point:
                assert_close(result, apply(wide(array)), result.dtype)
            else:
                assert_equal(result, expected)


@pytest.mark.parametrize("dtype", TORCH_DTYPES)
@pytest.mark.usefixtures("instruction_set")
def test_exact_functions_of_any_bits(dtype):
    array = random_bits((700,), dtype)
    if dtype.is_floating_point:
        array = np.concatenate(
            [
                array,
                from_torch(torch.tensor(SPECIALS).to(torch_dtype(dtype))),
                normal(99, dtype, 0, 0, 9),
            ]
        )
    for name in EXACT_UNARY.split():
        try:
            expected = getattr(torch, name)(to_torch(array))
        except RuntimeError:
            with pytest.raises(TypeError):
                getattr(tw, name)(make(array))
        else:
            if (name, dtype) != ("square", tw.bool):
                assert_equal(getattr(tw, name)(make(array)), expected)
    other = np.roll(array, 7)
    for name in [*EXACT_BINARY.split()[: -3 if dtype.is_floating_point else None], "div"]:
        if (name, dtype) != ("sub", tw.bool):
            assert_equal(
                getattr(tw, name)(make(array), make(other)),
                getattr(torch, name)(to_torch(array), to_torch(other)),
            )


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division_powers_and_shifts(dtype):
    info = np.iinfo(numpy_dtype(dtype))
    values = [info.min, info.max, 0, 1, 2, 7, 33, 100] + ([-1, -7] if dtype.is_signed else [])
    pairs = [(a, b) for a, b in itertools.product(values, values) if b != 0]
    x, y = (tw.asarray(list(column), dtype) for column in zip(*pairs, strict=True))

    def truncated(a, b):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)

    def power(a, b):
        return pow(a, abs(b), 2**64) if b > 0 or abs(a) == 1 else 0

    for result, exact in [
        (x // y, operator.floordiv),
        (x % y, operator.mod),
        (x.div(y, "trunc"), truncated),
        (x.fmod(y), lambda a, b: a - truncated(a, b) * b),
        (x**y, power),
        (x * y + x - y, lambda a, b: a * b + a - b),
        (x << y, lambda a, b: a << b if 0 <= b < 64 else 0),
        (x >> y, lambda a, b: a >> (b if 0 <= b < 64 else 64)),
    ]:
        assert result.tolist() == [
            (exact(a, b) - info.min) % 2**info.bits + info.min for a, b in pairs
        ]


def test_integers_compare_with_numbers_that_they_cannot_hold():
    x = tw.asarray([0, 44, 255], tw.uint8)
    assert ((x < 300).all(), (x == 300).any(), (x > -1).all(), (x < 2**40).all()) == (
        True,
        False,
        True,
        True,
    )
    assert (tw.asarray([2**53 + 1]) == 2**53).tolist() == [False]


# Each function's bound in float32 ulps, as docs/numerics.md gives it.
ULPS = {
    "sqrt": 0.5,
    "reciprocal": 0.5,
    "rsqrt": 1.5,
    "exp": 1.1,
    "exp2": 1.3,
    "expm1": 1.8,
    "log": 1,
    "log2": 2.1,
    "log10": 2.2,
    "log1p": 1,
    "sin": 1.6,
    "cos": 1.5,
    "tan": 3.5,
    "asin": 2.6,
    "acos": 2.4,
    "atan": 2,
    "sinh": 3,
    "cosh": 3.1,
    "tanh": 1.6,
    "erf": 1.4,
    "sigmoid": 2.4,
    "silu": 2.3,
    "elu": 1.1,
    "softplus": 1.7,
    "mish": 3.6,
}


def float32_sample():
    with np.errstate(invalid="ignore"):
        anywhere = random_bits((20_000,)) + np.float32(0)
    spread = [normal(10_000, deviation=deviation) for deviation in (0.3, 2, 40)]
    return np.concatenate([np.float32(SPECIALS), anywhere, *spread])


def ulps_off(tensor, expected):
    """The largest error in float32 ulps. A result under 2^-120 may be 0, and NaN must match."""
    found, expected = tensor.numpy().astype(np.float64), expected.numpy()
    with np.errstate(all="ignore"):
        rounded = expected.astype(np.float32)
        np.testing.assert_array_equal(found[~np.isfinite(rounded)], rounded[~np.isfinite(rounded)])
        errors = np.abs(found - expected) / np.spacing(np.abs(rounded))
    tiny = (np.abs(expected) < 2.0**-120) & (np.abs(found) < 2.0**-120)
    return errors[np.isfinite(rounded) & ~tiny].max()


def torch_function(name):
    return getattr(torch, name, None) or getattr(F, name)


@pytest.mark.parametrize(("name", "ulps"), ULPS.items())
@pytest.mark.usefixtures("instruction_set")
def test_functions_stay_within_their_bounds(name, ulps):
    array = float32_sample()
    assert ulps_off(getattr(tw, name)(make(array)), torch_function(name)(wide(array))) <= ulps


@pytest.mark.parametrize(
    ("name", "ulps"), [("pow", 1), ("atan2", 2.3), ("remainder", 0.5), ("fmod", 0)]
)
@pytest.mark.usefixtures("instruction_set")
def test_functions_of_two(name, ulps):
    x, y = (
        np.float32(column) for column in zip(*itertools.product(SPECIALS, SPECIALS), strict=True)
    )
    x = np.concatenate([x, np.abs(normal(9000, deviation=30)), normal(3000, seed=2)])
    y = np.concatenate(
        [y, normal(9000, seed=1, deviation=5), normal(3000, seed=3, deviation=9).round()]
    )
    assert (
        ulps_off(getattr(tw, name)(make(x), make(y)), getattr(torch, name)(wide(x), wide(y)))
        <= ulps
    )


@pytest.mark.parametrize("approximate", ["none", "tanh"])
@pytest.mark.usefixtures("instruction_set")
def test_gelu(approximate):
    array = float32_sample()
    x = wide(array)
    inner = (2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)
    expected = x * (torch.special.ndtr(x) if approximate == "none" else torch.sigmoid(2 * inner))
    # Far to the left the result is tiny, and its error is measured against the input.
    assert_close(
        tw.gelu(make(array), approximate), expected, tw.float32, 2, np.minimum(np.abs(array), 1) / 2
    )


@pytest.mark.parametrize("dtype", [tw.bfloat16, tw.float16, tw.float64, tw.int32])
@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sin", "sigmoid", "rsqrt", "erf"])
def test_functions_of_other_dtypes(name, dtype, layout):
    array = normal((33, 47), dtype, deviation=3)
    result = getattr(make(array, layout), name)()
    assert_close(
        result, getattr(torch, name)(wide(array)), dtype if dtype in FLOATS else tw.float32
    )


CALLS = {
    "alpha": lambda m, x, y: m.sub(x, y, alpha=2.5),
    "floor division": lambda m, x, y: x // y,
    "trunc division": lambda m, x, y: m.div(x, y, rounding_mode="trunc"),
    "powers": lambda m, x, y: m.stack([abs(x) ** p for p in (0, 1, 2, 3, 0.5, -0.5, -1, -2, 1.7)]),
    "power of a number": lambda m, x, y: 10000**x,
    "clamp": lambda m, x, y: m.stack(
        [x.clamp(-0.5, 0.25), x.clamp(max=0), x.clamp(1, -1), x.clamp(y, y + 1)]
    ),
    "lerp": lambda m, x, y: m.lerp(x, y, 0.75),
    "addcmul": lambda m, x, y: m.addcmul(x, y, y, value=2) + m.addcdiv(x, x, y),
    "where": lambda m, x, y: m.where(x > y, x, 0) + m.where(x > 0, 1.0, 2),
    "masked_fill": lambda m, x, y: x.masked_fill(y[0] > 0, -np.inf),
    "triangles": lambda m, x, y: m.stack(
        [x.tril(), x.triu(3), x.tril(-40), x.triu(-(2**40)), x.T.tril(1).T]
    ),
    "in place": lambda m, x, y: x.clone().mul_(y).sub_(1).clamp_(min=-2).tril_(5).exp_(),
    "activations": lambda m, x, y: m.stack(
        [
            getattr(F if m is torch else m, name)(4 * x)
            for name in ("leaky_relu", "hardtanh", "hardsigmoid", "hardswish")
        ]
    ),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_arguments_agree_with_pytorch(call, layout):
    x, y = normal((35, 50), tw.float64), normal((35, 50), tw.float64, 1)
    result = call(tw, make(x, layout), make(y))
    assert result.layout == layout
    assert_close(result, call(torch, wide(x), wide(y)), tw.float64, scale=8)


def test_operators_in_place_and_with_arrays(layout):
    x = same = tw.ones(2, 3, layout=layout)
    x += 2
    x *= np.float32([1, 2, 3])
    x **= 2
    assert x is same
    assert (np.float32(2) * x - np.ones(3, "f4")).tolist() == [[17, 71, 161]] * 2
    assert (np.ones(3, "f4") + x).layout == tw.ROW_MAJOR
    assert (36 in x, 5 in x, x == "text", {x: 1}[x]) == (True, False, False, 1)


def test_an_op_in_place_does_not_read_what_it_has_written(layout):
    x = tw.asarray([[0, 1], [2, 3]], layout=layout)
    assert x.add_(x.T).tolist() == [[0, 3], [3, 6]]
    array = small_numbers((300, 300), tw.float32, 0)
    x = make(array, layout)
    assert_same(x.sub_(x[7]), array - array[7])


@given(shapes(), dtypes)
def test_a_result_keeps_the_order_of_a_permuted_input(shape, dtype):
    x = tw.zeros(shape, dtype=dtype).T
    assert tw.logical_not(x).T.is_contiguous()


@cpu_only
@pytest.mark.parametrize("dtype", [tw.float32, tw.bfloat16])
def test_outputs_that_stream(dtype, layout):
    x, y = small_numbers((3001, 2050), dtype, 0), small_numbers((2050,), dtype, 1)
    tensor = make(x, layout)
    assert_same(tensor + tensor, x + x)
    assert_same(tensor[1:] - make(y), x[1:] - y)


@cpu_only
@pytest.mark.parametrize("width", [64, 100, 128, 200, 1000])
@pytest.mark.parametrize("dtype", [tw.float32, tw.bfloat16, tw.int32])
@pytest.mark.usefixtures("instruction_set")
def test_rows_with_gaps_between_them(width, dtype):
    array = small_numbers((3, 91, 2 * width + 3), dtype, 0)
    whole = make(array)
    left, right = np.s_[:, 1:, 3 : width + 3], np.s_[:, :0:-1, -width:]
    x, y = array[left], array[right]
    for other in (right, np.s_[0, 0, :width], np.s_[:, :1, :1], np.s_[:, 1:, :1], np.s_[0, 0, 0]):
        assert_same(whole[left] - whole[other], x - array[other])
    assert_same(whole[left] < whole[right], x < y)
    assert_same(whole[left].clamp(1, 2), x.clip(1, 2).astype(x.dtype))
    whole[left].add_(whole[right])
    array[left] += y
    assert_same(whole, array)
    whole[left].add_(whole[right], alpha=2)
    array[left] += y + y
    assert_same(whole, array)


def test_bounds_outside_an_integer_dtype():
    x = tw.asarray([0, 1, 100], tw.uint8)
    for result in (
        x.clamp(-1, 300),
        x.maximum(tw.asarray(256)),
        x.minimum(tw.asarray(-1)),
        tw.hardtanh(x, -1.0, 999.0),
    ):
        assert_same(result, np.uint8([0, 1, 100]))
    assert (x.to(tw.uint64) > -1).all()
    assert (tw.asarray([2**63 - 1]) < 2**63).all()


def test_matmul_with_arrays():
    x, array = tw.ones(2, 2), np.ones((2, 2), "f4")
    for result in (x @ array, array @ x):
        assert_same(result, 2 * array)


CHAINS = {
    "cheap steps": lambda x, y, m: ((1 - x).abs() * y - x / (y + 2)).clamp(-3, 4).relu().neg(),
    "masks": lambda x, y, m: tw.where((x < y) & ~(y >= 1) | m, x.sign(), tw.where(m, 3 / x, y)),
    "to bool": lambda x, y, m: tw.where(m, x * x > y, (x != y) ^ (x + y <= 0)),
    "with calls": lambda x, y, m: (x * 3).floor() % 7 + x.abs().sqrt() * m - tw.lerp(x, y, y),
    "in place": lambda x, y, m: x.clone().addcmul_(x, y, value=0.5).nan_to_num_(2, 3, 4),
    "remainders": lambda x, y, m: tw.stack([x % y, x // y, x.fmod(y), (x * 1e9).fmod(y)]),
}


@cpu_only
@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("dtype", [tw.float32, tw.bfloat16, tw.float16])
@pytest.mark.parametrize("name", CHAINS)
def test_long_runs_of_exact_steps_give_what_plain_loops_give(name, dtype, layout):
    rng = np.random.default_rng(0)
    special = [0, -0.0, 1, -1, 0.5, 3, np.inf, -np.inf, np.nan]
    x, y = (normal((45, 61), dtype, seed, deviation=3) for seed in (1, 2))
    x[30:], y[30:] = rng.choice(special, (2, 15, 61))
    inputs = [make(it, layout).clone() for it in (x, y, rng.random(x.shape) < 0.5)]
    with tw.backend("reference"):
        expected = CHAINS[name](*inputs).numpy()
    with tw.fusion():
        fused = CHAINS[name](*inputs)
    for found in (fused.numpy(), CHAINS[name](*inputs).numpy()):
        np.testing.assert_array_equal(found.astype("f4"), expected.astype("f4"))
        is_zero = expected == 0
        assert (np.signbit(found[is_zero]) == np.signbit(expected[is_zero])).all()


@pytest.mark.parametrize("name", ["tril", "triu"])
def test_a_triangle_names_itself_in_errors(name):
    with pytest.raises(ValueError, match=f"^{name}: "):
        getattr(tw, name)(tw.ones(2, 2), out=tw.ones(3))


@cpu_only
@pytest.mark.parametrize("name", ["tril", "triu"])
@pytest.mark.parametrize("shape", [(2, 1100, 70), (33, 1025), (1030, 1024)])
@pytest.mark.parametrize("diagonal", [-2000, -257, -1, 0, 32, 1023, 2**63 - 1])
def test_large_triangles(name, shape, diagonal, layout):
    array = normal(shape)
    x = make(array, layout).requires_grad_()
    cut = getattr(np, name)
    near = min(diagonal, 5000)
    assert_same(getattr(x.mT, name)(diagonal).detach(), cut(array.swapaxes(-1, -2), near))
    result = getattr(x, name)(diagonal)
    assert_same(result.detach(), cut(array, near))
    result.backward(x.detach())
    assert_same(x.grad, cut(array, near))


@pytest.mark.parametrize("name", ["floor_divide", "remainder", "fmod"])
@pytest.mark.usefixtures("instruction_set")
def test_division_of_extreme_integers(name):
    numbers = np.array(
        [-(2**31), 1 - 2**31, -46341, -7, -2, -1, 1, 2, 3, 46341, 2**31 - 2, 2**31 - 1]
    )
    a, b = np.meshgrid(np.append(numbers, 0), numbers)
    found = getattr(tw, name)(make(a.astype("i4")), make(b.astype("i4")))
    assert_same(found, getattr(np, name)(a, b).astype("i4"))
