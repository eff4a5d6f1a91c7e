"""bfloat8_b and bfloat4_b, against TT-NN's packing written out in NumPy."""

import copy
import inspect
import pickle
import re

import numpy as np
import pytest
import tilewise as tw
from gradcheck import TORCH
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import (
    LAYOUTS,
    assert_close,
    cpu_only,
    lay_out,
    make,
    normal,
    numpy_dtype,
    positions,
    wide,
)
from oracle import random_bits as noise
from strategies import shapes, slices
from test_gradients import CASES, inputs

TILES = LAYOUTS[1:]
BITS = {tw.bfloat8_b: 7, tw.bfloat4_b: 3}
B8, B4 = BITS
each_dtype = pytest.mark.parametrize("dtype", BITS, ids=lambda dtype: dtype.name)


def encode(array, dtype, layout, padding=0):
    """The exponent of each block, and the signs and magnitudes, in the order of the tiles."""
    words = lay_out(np.asarray(array).astype(np.float32), layout, padding).view("u4")
    words = words.astype(np.int64).reshape(-1, 16)
    own = words >> 23 & 255
    shared = own.max(1, keepdims=True)
    aligned = np.where(own > 0, words & 0x7FFFFF | 0x800000, 0) >> np.minimum(shared - own, 40)
    sizes = np.minimum(np.rint(aligned / 2 ** (24 - BITS[dtype])), 2 ** BITS[dtype] - 1)
    return shared, (words >> 31) * (sizes > 0), sizes.astype(np.int64)


def to_bytes(shared, signs, sizes, dtype, layout):
    elements = layout.height * layout.width
    codes = (signs << BITS[dtype] | sizes).reshape(-1, elements)
    if dtype is B4:
        codes = codes[:, ::2] | codes[:, 1::2] << 4
    header = np.pad(shared.reshape(-1, elements // 16), ((0, 0), (0, -(elements // 16) % 16)))
    return np.hstack([header, codes]).astype("u1").tobytes()


def decode(shared, signs, sizes, dtype):
    """The highest bit of a magnitude becomes the hidden one, so exponent 255 means inf or NaN."""
    length = np.frexp(sizes)[1]
    own = shared - (BITS[dtype] - length)
    words = np.where((sizes > 0) & (own >= 0), own << 23 | sizes << (24 - length) & 0x7FFFFF, 0)
    return (signs << 31 | words).astype("u4").view("f4").ravel()


def packed_bytes(array, dtype, layout=tw.TILE):
    return to_bytes(*encode(array, dtype, layout), dtype, layout)


def quantized(array, dtype, layout=tw.TILE):
    return decode(*encode(array, dtype, layout), dtype)[positions(np.shape(array), layout)]


def packed(array, dtype, layout=tw.TILE):
    """With the largest code in all padding, which has exponent 255 where a block is all padding."""
    shared, signs, sizes = encode(array, dtype, layout)
    outside = lay_out(np.zeros(np.shape(array), bool), layout, True).reshape(-1, 16)
    shared[outside.all(1)], sizes[outside] = 255, 2 ** BITS[dtype] - 1
    data = bytearray(to_bytes(shared, signs, sizes, dtype, layout))
    return tw.frombuffer(data, np.shape(array), dtype, layout).to(tw.default_device())


def assert_values(tensor, expected):
    np.testing.assert_array_equal(tensor.numpy(), expected, strict=True)


def assert_packed(tensor, array, dtype, layout=tw.TILE):
    assert (tensor.shape, tensor.dtype, tensor.layout) == (np.shape(array), dtype, layout)
    assert_values(tensor, quantized(array, dtype, layout))


def test_the_oracle_packs_a_block_as_worked_out_on_paper():
    block = np.float32([1.999, -1, 1.5 / 64, 2.5 / 64, -0.001, 2.5 / 64 + 2**-28])
    data = packed_bytes(block, B8)
    assert (len(data), data[0], list(data[64:70])) == (1088, 127, [127, 192, 2, 2, 0, 2])
    data = packed_bytes(block, B4)
    assert (len(data), data[0], list(data[64:66])) == (576, 127, [0xC7, 0])
    assert quantized(block, B4).tolist() == [1.75, -1, 0, 0, 0, 0]


def awkward(shape, source):
    """Ties, values that round beyond the largest code, any bits, and both ends of the range."""
    rng = np.random.default_rng(1)
    ties = rng.integers(-255, 256, shape) / 8
    specials = rng.choice([0, -0.0, 1, np.inf, -np.inf, np.nan, 1e-40, 3e38, 0, 0, 2], shape)
    for values in (normal(shape), ties, ties * 2.0**-127, ties * 2.0**123, specials):
        yield np.asarray(values).astype(numpy_dtype(source))
    yield noise(shape, source)


@each_dtype
@pytest.mark.parametrize("source", [tw.float32, tw.bfloat16])
def test_bytes_and_values_in_every_tile(dtype, source, instruction_set):
    for tile in TILES:
        for array in awkward((2, 17, 35), source):
            x = make(array).to(dtype, tile)
            assert x.tobytes() == packed_bytes(array, dtype, tile)
            assert x.nbytes == len(x.tobytes())
            for target in (tile, tw.ROW_MAJOR):
                found = packed(array, dtype, tile).to(source, target).numpy().astype("f4")
                np.testing.assert_array_equal(found, quantized(array, dtype, tile))


@each_dtype
@pytest.mark.parametrize(
    "shape",
    [(), (1,), (33,), (0, 5), (5, 0), (32, 64), (1, 2, 1, 3, 33, 1), (130, 300), (40, 3, 17)],
)
def test_any_shape_from_any_layout(dtype, shape, layout):
    array = normal(shape)
    for tile in (tw.TILE, tw.Tile(2, 16), tw.Tile(16, 32, True)):
        x = make(array, layout).to(dtype, tile)
        assert x.tobytes() == packed_bytes(array, dtype, tile)
        assert_packed(x, array, dtype, tile)
    turned = make(array.T.copy(), layout).permute(tuple(reversed(range(len(shape)))))
    assert turned.to(dtype, tw.TILE).tobytes() == packed_bytes(array, dtype)


@cpu_only
@each_dtype
@pytest.mark.parametrize("shape", [(700, 900), (3, 40, 5000), (20001,), (17000, 3)])
def test_large_tensors_on_several_threads(dtype, shape, layout, set_threads):
    set_threads(3)
    array = normal(shape)
    x = make(array, layout).to(dtype)
    assert x.tobytes() == packed_bytes(array, dtype)
    assert_values(x[..., 1:], quantized(array, dtype)[..., 1:])


@each_dtype
@pytest.mark.parametrize("other", [tw.float64, tw.float16, tw.int32, tw.uint8, tw.bool])
def test_other_dtypes_both_ways(dtype, other):
    array = np.abs(normal((3, 35), deviation=30)).astype(numpy_dtype(other))
    x = make(array).to(dtype)
    assert_packed(x, array, dtype)
    assert_values(x.to(other), quantized(array, dtype).astype(array.dtype))


@each_dtype
@pytest.mark.parametrize("pad_value", [1000.0, -0.5, np.inf, np.nan])
def test_padding_takes_no_part_in_an_exponent(dtype, pad_value):
    array = normal((5, 19))
    for tile in (tw.TILE, tw.Tile(32, 16, True), tw.Tile(4, 32)):
        x = make(array, tile, pad_value).to(dtype, pad_value=pad_value)
        for it in (x, x.clone(), tw.frombuffer(x.tobytes(), x.shape, dtype, tile)):
            assert_packed(it, array, dtype, tile)
        whole = tw.frombuffer(x.tobytes(), x.padded_shape, dtype, tile)
        np.testing.assert_array_equal(whole[-1, -1].item(), quantized(pad_value, dtype))


@each_dtype
def test_what_a_view_cut_off_takes_no_part_in_an_exponent(dtype):
    array = np.float32([[0.25] * 5 + [1000] * 27] * 32)
    x = packed(array, dtype)[:7, :5].clone()
    assert x.tobytes() == packed_bytes(quantized(array, dtype)[:7, :5], dtype)
    x += 0.25
    assert_values(x, np.full((7, 5), 0.25, "f4"))


@settings(max_examples=60)
@given(st.data(), shapes(1, 4, 3000), st.sampled_from(TILES), st.sampled_from(list(BITS)))
def test_views_lose_nothing_and_are_quantized_once(data, shape, tile, dtype):
    array = normal(shape)
    x, values = packed(array, dtype, tile), quantized(array, dtype, tile)
    whole, exact, places = x, values.copy(), np.arange(values.size).reshape(shape)
    for _ in range(2):
        order = data.draw(st.permutations(range(x.ndim)))
        key = tuple(data.draw(slices(shape[dim])) for dim in order)
        x, values, places = (
            x.permute(order)[key],
            values.transpose(order)[key],
            places.transpose(order)[key],
        )
        shape = values.shape
        assert x.dtype is dtype
        assert_values(x, values)
    assert x.clone().tobytes() == x.tobytes() == packed_bytes(values, dtype, x.layout)
    assert_values(pickle.loads(pickle.dumps(x)).float(), values)
    exact.flat[places] = update = normal(shape, seed=1, deviation=3)
    x.copy_(make(update))
    assert_packed(whole, exact, dtype, tile)


def test_permute_regroups_blocks_only_when_it_is_made_dense():
    array = np.full((2, 2, 32, 32), 0.25, "f4")
    array[:, :, 0] = 64
    x = make(array).to(B8)
    for order in [(1, 0, 2, 3), (2, 0, 1, 3)]:
        assert_values(x.permute(order).contiguous(), array.transpose(order))
    assert_values(x.mT, array.mT)
    assert_values(x.mT.to(tw.bfloat16).float(), array.mT)
    row = np.float32([64] + [0] * 15 + [0.25] * 16)
    assert_values(x.mT.contiguous(), np.broadcast_to(row, array.shape))


def on_grid(array):
    """Exact in bfloat4_b, however the blocks are grouped."""
    return np.clip(np.rint(array * 4), -7, 7).astype("f4") / 4 + 0


def assert_rounded_once(found, exact):
    """`exact` is the same op on float32."""
    if isinstance(exact, tuple | list):
        for pair in zip(found, exact, strict=True):
            assert_rounded_once(*pair)
    elif exact is None:
        assert found is None
    elif found.dtype.is_block_float:
        assert_packed(found, exact.numpy(), found.dtype, found.layout)
    elif found.dtype is tw.bfloat16 and not found.layout.is_tiled:
        assert_values(found, exact.numpy().astype(numpy_dtype(tw.bfloat16)))
    else:
        assert_values(found, exact.numpy())


M = (2, 18, 35)
INDEX = np.random.default_rng(0).integers(0, 18, (2, 5, 33))
MASK = normal(M) > 0


def at(values):
    return tw.asarray(np.asarray(values))


def assign(x, key, value):
    x[key] = value
    return x


# Each takes three tensors of shape M, and is one op.
CALLS = {
    "addcdiv": lambda x, y, z: tw.addcdiv(x, y, z.abs() * 0 + 1.5),
    "addcmul": tw.addcmul,
    "lerp": tw.lerp,
    "clamp": lambda x, y, z: (tw.clamp(x, y, z), x.clamp_(-0.3, 0.3), tw.clamp(y, 0.1, out=z)),
    "where": lambda x, y, z: (tw.where(at(MASK), x, y), tw.where(at(MASK), x, 0.3)),
    "masked_fill": lambda x, y, z: (
        x.masked_fill(at(MASK), 0.3),
        x.masked_fill(at(MASK), y[0, 0, 1]),
    ),
    "numbers": lambda x, y, z: (
        x * 0.3,
        1.001 - x,
        x**2,
        x > 0.26,
        x + at(INDEX[0, 0, 0]),
        y[0, 0, 1] * x,
    ),
    "cat stack": lambda x, y, z: (tw.cat([x, y], -1), tw.cat([x, y], 1), tw.stack([x, y, z], 1)),
    "pad": lambda x, y, z: (tw.pad(x, (1, 2), value=3.3), tw.pad(x, (3, 2, 1, 1), "reflect")),
    "pad_to_tile unpad_from_tile": lambda x, y, z: x.pad_to_tile(1).unpad_from_tile((2, 20, 33)),
    "flip roll": lambda x, y, z: (x.flip((0, 2)), x.roll(3, 2), x.roll(5)),
    "repeat repeat_interleave": lambda x, y, z: (
        x.repeat(2, 1, 2),
        x.repeat_interleave(2, 2),
        x.repeat_interleave(at([2, 1]), 0),
    ),
    "reshape flatten unflatten view": lambda x, y, z: (
        x.reshape(7, -1),
        x.flatten(),
        x.unflatten(2, (5, 7)),
        x.view(1, *M),
    ),
    "permute transpose movedim t": lambda x, y, z: (
        x.permute(2, 0, 1),
        x.transpose(0, 2),
        x.movedim(0, 2),
        x[0].t(),
    ),
    "split chunk unbind": lambda x, y, z: (x.split(9, 2), x.chunk(2, 1), x.unbind(2)),
    "narrow select expand unsqueeze": lambda x, y, z: (
        x.narrow(2, 3, 9),
        x.select(2, 33),
        x[:, :1].expand(M),
        x.unsqueeze(3),
    ),
    "index_select embedding": lambda x, y, z: (
        x.index_select(2, at([3, 34])),
        tw.embedding(at(INDEX), x[0]),
    ),
    "gather": lambda x, y, z: x.gather(1, at(INDEX)),
    "scatter scatter_add": lambda x, y, z: (
        x.scatter(1, at(INDEX[:, :1]), y),
        x.scatter(1, at(INDEX), 0.3),
        x.scatter_add(1, at(INDEX), y),
    ),
    "scatter_ scatter_add_": lambda x, y, z: (
        x.scatter_(1, at(INDEX[:, :1]), y),
        z.scatter_add_(1, at(INDEX), y),
    ),
    "index": lambda x, y, z: (x[at(MASK)], x[:, at([3, 1]), 2:]),
    "assign": lambda x, y, z: (
        assign(x, at(MASK), 5.3),
        assign(z, (0, slice(3, 9), slice(5, 20)), 9.1),
        assign(y, (at([1]), 3), 0.3),
    ),
    "index_put_": lambda x, y, z: x.index_put_((at([1, 1]),), y, True),
    "copy_ fill_ zero_": lambda x, y, z: (x.copy_(y[0]), z.fill_(0.3), y.zero_()),
    "overlap": lambda x, y, z: (assign(x, (..., slice(1, None)), x[..., :-1]), y.add_(y[0])),
    "full_like": lambda x, y, z: tw.full_like(x, 0.3),
    "dims": lambda x, y, z: [
        getattr(x, name)(dim)
        for dim in (1, 2)
        for name in [
            "sum",
            "mean",
            "var",
            "std",
            "amax",
            "amin",
            "max",
            "min",
            "argmax",
            "argmin",
            "any",
            "all",
            "logsumexp",
        ]
    ],
    "cumsum softmax log_softmax": lambda x, y, z: [
        op(dim) for dim in (1, 2) for op in (x.cumsum, x.softmax, x.log_softmax)
    ],
    "softmax_backward": lambda x, y, z: (
        tw.softmax_backward(x, y, 2),
        tw.softmax_backward(x, y, 1, True),
    ),
    "matmul bmm mm dot": lambda x, y, z: (
        x @ y.mT,
        tw.bmm(x.mT, y),
        tw.mm(x[0], y[1].t()),
        tw.dot(x[0, 0], y[1, 1]),
    ),
    "linear": lambda x, y, z: tw.linear(x, y[0], z[0, :, 0], "relu"),
    "layer_norm rms_norm layer_norm_with_stats": lambda x, y, z: (
        tw.layer_norm(x, 35, y[0, 0], z[0, 0]),
        tw.rms_norm(x, 35, y[0, 0]),
        tw.layer_norm_with_stats(x, 35, y[0, 0]),
    ),
    "layer_norm_backward": lambda x, y, z: tw.layer_norm_backward(
        y, x, *tw.layer_norm_with_stats(x, 35)[1:], z[0, 0]
    ),
    "group_norm group_norm_with_stats": lambda x, y, z: (
        tw.group_norm(x, 3, y[0, :, 0], z[0, :, 0]),
        tw.group_norm_with_stats(x, 3),
    ),
    "group_norm_backward": lambda x, y, z: tw.group_norm_backward(
        y, x, *tw.group_norm_with_stats(x, 3)[1:], z[0, :, 0]
    ),
    "scaled_dot_product_attention": lambda x, y, z: tw.scaled_dot_product_attention(
        x, y, z, z[..., :18]
    ),
    "nll_loss cross_entropy": lambda x, y, z: [
        op(x[0], at(INDEX[0, 0, :18]), y[0, 0].abs()) for op in (tw.nll_loss, tw.cross_entropy)
    ],
    "soft targets": lambda x, y, z: tw.cross_entropy(x, y, reduction="none"),
    "dropout": lambda x, y, z: (tw.manual_seed(1), tw.dropout(x, 0.3))[1],
    "conv2d": lambda x, y, z: tw.conv2d(x, y[None, :, :3, :2], z[0, 0, :1]),
    "unfold fold": lambda x, y, z: (tw.unfold(x, 2), tw.fold(x, (7, 9), 3)),
    "adam_step": lambda x, y, z: tw.adam_step(
        x, y, z, z.abs(), None, 2, 0.1, 0.9, 0.99, 1e-3, 0.1, True
    ),
    "sgd_step": lambda x, y, z: tw.sgd_step(x, y, z, 0.1, 0.9, 0.0, 0.1, True),
}


def plain_calls():
    """Ops that need nothing but one or two tensors, with their in-place forms and `out=`."""
    for name, op in inspect.getmembers(tw._native, callable):
        found = re.match(
            rf"{name}\(input: [^,)]*(, (other|exponent): [^,)]*)?(\)|, \*|, \w+: [^,]* = )",
            op.__doc__ or "",
        )
        if not found or re.match("bitwise|empty|rand|t$|matmul|clamp", name):
            continue
        count = 2 if found[1] else 1
        yield name, lambda *x, op=op, count=count: op(*x[:count])
        if " out: " in op.__doc__:
            yield f"{name} out", lambda *x, op=op, count=count: op(*x[:count], out=x[2])
        if method := getattr(tw.Tensor, f"{name}_", None):
            yield f"{name} in place", lambda *x, op=method, count=count: op(*x[:count])


CALLS = {**dict(plain_calls()), **CALLS}


def test_no_op_is_left_out():
    covered = " ".join(CALLS).split()
    for name, op in inspect.getmembers(tw._native, callable):
        if re.match(rf"{name}\(\w+: [^,]*Tensor", op.__doc__ or "") and name not in covered:
            assert re.fullmatch("_.*|set_rng_state|bitwise_.*|(empty|rand|randn)_like|grad", name)


@pytest.mark.parametrize("name", CALLS)
def test_every_op_quantizes_its_float32_result_once(name):
    arrays = [on_grid(normal(M, seed=seed)) for seed in range(3)]
    exact = CALLS[name](*(make(array, tw.TILE) for array in arrays))
    for dtype in BITS:
        found = CALLS[name](*(packed(array, dtype) for array in arrays))
        assert_rounded_once(found, exact)
        if isinstance(found, tw.Tensor):
            assert found.dtype is (dtype if exact.dtype is tw.float32 else exact.dtype)


@cpu_only
@pytest.mark.parametrize("name", [name for name in CALLS if not name.endswith((" out", " place"))])
def test_block_floats_go_beside_float32(name):
    arrays = [on_grid(normal(M, seed=seed)) for seed in range(3)]
    exact = CALLS[name](*(make(array, tw.TILE) for array in arrays))
    found = CALLS[name](make(arrays[0], tw.TILE), *(packed(array, B8) for array in arrays[1:]))
    assert_rounded_once(found, exact)


@cpu_only
@pytest.mark.parametrize("name", CASES)
def test_every_op_has_a_gradient_for_block_floats(name):
    arrays = [on_grid(array) for array in inputs(name, tw.float32)]
    leaves = [packed(array, B8).requires_grad_() for array in arrays]
    CASES[name][0](tw, *leaves).sum().backward()
    for leaf in leaves:
        assert (leaf.grad.dtype, leaf.grad.shape) == (tw.float32, leaf.shape)


@each_dtype
@pytest.mark.parametrize(
    "function",
    [
        lambda t, x, y: x * y,
        lambda t, x, y: x.mT[1:, 3:] @ y[0, :, ::2],
        lambda t, x, y: t.cat([x, y], 2).flip((1,)).sum(1),
        lambda t, x, y: t.layer_norm(x, (35,), y[0, 0], y[1, 1]),
        lambda t, x, y: t.linear(x, y[0], y[1, :, 0]),
        lambda t, x, y: x.index_select(1, t.asarray([3, 3, 17])) * y[0, 0],
        lambda t, x, y: x.max(1).values * y[0, 0],
        lambda t, x, y: (x.float() if t is tw else x).mT @ y,
        lambda t, x, y: t.stack([x.softmax(-1), y.tanh(), x.exp()]),
        lambda t, x, y: x.clone().mul_(y),
        lambda t, x, y: t.scaled_dot_product_attention(x, y, y),
    ],
)
def test_gradients_are_float32_and_pass_through_the_quantization(function, dtype):
    arrays = [on_grid(normal(M, seed=seed)) for seed in range(2)]
    ours = [packed(array, dtype).requires_grad_() for array in arrays]
    theirs = [wide(array).requires_grad_() for array in arrays]
    result = function(tw, *ours)
    weights = normal(result.shape, seed=9)
    result.backward(make(weights))
    function(TORCH, *theirs).backward(wide(weights))
    for leaf, oracle in zip(ours, theirs, strict=True):
        assert_close(leaf.grad, oracle.grad, tw.float32, 64, oracle.grad.abs().max())


@pytest.mark.parametrize("other", [tw.bfloat16, tw.float16, tw.float64])
def test_other_floats_are_promoted_and_nothing_overflows(other):
    array, small = on_grid(normal(M)) * 2**20, (on_grid(normal(M, seed=1)) / 1024)
    x, y = packed(array, B8), make(small.astype(numpy_dtype(other)), tw.TILE)
    dtype = tw.float32 if other is tw.float16 else other
    assert_close(x * y, array * small, dtype)
    assert_close(x @ y.mT, array @ small.mT, dtype)
    mean = np.broadcast_to(small.mean(1, "f8", keepdims=True), M)
    assert_close(tw.scaled_dot_product_attention(x * 0, y, y), mean, dtype, 4, small.max())
    array[:, :1] = small[:, :1]
    assert_packed(x.scatter(1, at(np.zeros((2, 1, 35), int)), y), array, B8)


@each_dtype
def test_a_few_rows_of_a_large_table(dtype):
    array = normal((3000, 35))
    rows = np.array([[2999, 0], [17, 17]])
    found = tw.embedding(make(rows, tw.TILE), packed(array, dtype))
    assert_values(found, quantized(array, dtype)[rows])


@each_dtype
def test_creation_printing_and_copies(dtype):
    assert_packed(tw.full((3, 5), 0.3, dtype=dtype), np.full((3, 5), 0.3), dtype)
    assert_packed(tw.arange(300, dtype=dtype), np.arange(300), dtype)
    assert_packed(tw.asarray([[0.3, 7]], dtype=dtype), [[0.3, 7]], dtype)
    drawn = tw.rand((40, 50), dtype=dtype).numpy()
    assert 0 <= drawn.min() < 0.45 < drawn.mean() < 0.55 < drawn.max() < 1
    assert abs(tw.randn_like(make(drawn), dtype=dtype).numpy().std() - 1) < 0.1
    x = packed(np.float32([[1.5, -0.25]]), dtype)
    assert x.tolist() == [[1.5, -0.25]] == [[x[0, 0].item(), float(x[0, 1])]]
    assert re.search(rf"1\.50*, +-0\.25.*{dtype.name}", repr(x), re.DOTALL)
    assert "..." in repr(tw.zeros((100, 100), dtype=dtype))
    assert x.to(tw.ROW_MAJOR).dtype is tw.zeros_like(x, layout=tw.ROW_MAJOR).dtype is tw.bfloat16
    for array in awkward(M, tw.float32):
        for tile in (tw.TILE, tw.Tile(16, 32, True)):
            x = make(array).to(dtype, tile, pad_value=2)
            for twin in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
                assert twin.pad_value == 2
                assert_packed(twin, array, dtype, tile)


@each_dtype
def test_what_block_floats_cannot_do_is_refused(dtype):
    x = tw.ones((4, 4), dtype=dtype)
    for call, message in [
        (lambda: tw.zeros((4, 4), dtype=dtype, layout=tw.ROW_MAJOR), "only in tiles"),
        (lambda: x.to(dtype, tw.ROW_MAJOR), "only in tiles"),
        (lambda: tw.frombuffer(bytes(1024), (4, 4), dtype, tw.TILE), "not 1024"),
        (lambda: x & x, dtype.name),
        (lambda: x.view(tw.uint8), dtype.name),
        (lambda: tw.frombuffer(x.tobytes(), (4, 4), dtype, tw.TILE).add_(1), "read-only"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()


def assert_product(a, b, values, bias=None):
    found = make(a) @ b if bias is None else tw.linear(make(a), b.mT, make(bias))
    left, right = a.astype("f8"), values.astype("f8")
    expected = left @ right + (0 if bias is None else bias.astype("f8"))
    assert_close(found, expected, make(a).dtype, 4, np.abs(left) @ np.abs(right))


WEIGHTS = {
    "whole": lambda w: w[0],
    "batched": lambda w: w,
    "transposed": lambda w: w[1].mT,
    "from a face": lambda w: w[1, 16:, 48:],
    "transposed from a face": lambda w: w[:, 32:, 16:].mT,
    "from anywhere": lambda w: w[0, 3:, 5:],
    "one row later": lambda w: w[0, 1:],
    "a corner": lambda w: w[1, :19, :21],
    "a transposed corner": lambda w: w[1, :19, :21].mT,
    "steps": lambda w: w[0, ::2, ::16],
    "one column": lambda w: w[0, :, :1],
    "one transposed row": lambda w: w[0, :1].mT,
    "one row": lambda w: w[0, 16:17],
    "one transposed column": lambda w: w[0, :, 16:17].mT,
    "a vector": lambda w: w[0, 3],
    "down a column": lambda w: w[0, :, 32],
    "across the batch": lambda w: w[:, 0],
    "batch inside": lambda w: (
        w[:, :3].swapaxes(0, 1) if isinstance(w, np.ndarray) else w[:, :3].transpose(0, 1)
    ),
}


@cpu_only
@each_dtype
@pytest.mark.parametrize("name", WEIGHTS)
def test_products_with_packed_weights(name, dtype, instruction_set):
    array = normal((2, 70, 83)) * np.exp(normal((2, 70, 1), seed=1))
    for tile in (tw.TILE, tw.Tile(16, 16), tw.Tile(32, 16), tw.Tile(8, 32), *TILES[-4:-1]):
        b, values = (WEIGHTS[name](f(array, dtype, tile)) for f in (packed, quantized))
        for rows in (1, 3, 8, 37):
            assert_product(normal((rows, values.shape[-2:][0]), seed=2), b, values)


@each_dtype
@pytest.mark.parametrize("left", [tw.float32, tw.bfloat16, tw.float16, tw.float64])
@pytest.mark.parametrize("rows", [1, 20])
def test_linear_with_packed_weights(dtype, left, rows):
    array = normal((45, 70))
    b, values = packed(array, dtype).mT, quantized(array, dtype).T
    a, bias = normal((rows, 70), left, 1), normal((45,), left, 2)
    assert_product(a, b, values, bias)


@cpu_only
@each_dtype
@pytest.mark.parametrize("rows", [1, 5, 70])
def test_large_products_do_not_depend_on_the_threads(dtype, rows, set_threads):
    array = normal((1041, 1025))
    b, values = packed(array, dtype), quantized(array, dtype)
    for weight, exact in [(b, values), (b.mT, values.T)]:
        a = normal((rows, len(exact)), seed=1)
        found = set()
        for threads in (1, 3):
            set_threads(threads)
            found.add((make(a) @ weight).tobytes())
        assert len(found) == 1
        assert_product(a, weight, exact)


@each_dtype
@pytest.mark.parametrize("rows", [1, 20])
def test_products_at_the_ends_of_the_range(dtype, rows, instruction_set):
    array = normal((40, 40))
    special = array.copy()
    special[3, 4], special[20, 35] = np.inf, np.nan
    a = normal((rows, 40), seed=1)
    for weight, scale in [
        (special, 1),
        (array * 2.0**-124, 2.0**100),
        (array * 2.0**125, 2.0**-100),
    ]:
        b, values = packed(weight, dtype), quantized(weight, dtype)
        with np.errstate(invalid="ignore"):
            assert_product(a * scale, b, values)
            assert_product(a * scale, b.mT, values.T)
    assert_product(a, packed(array, dtype)[:, :0], array[:, :0])
    assert_product(a[:, :0], packed(array, dtype)[:0], array[:0])
