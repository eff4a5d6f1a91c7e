"""The gradient of every op: of its sample call, and of the forms that the sample does not reach."""

import numpy as np
import pytest
import tilewise as tw
import torch
from gradcheck import TORCH, against_differences, against_torch, leaves
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_close, cpu_only, make, normal, numpy_dtype, wide
from samples import draw, gradient_cases
from strategies import layouts, shapes, slices
from sweep_ops import Input

M, V = (3, 18, 35), (35,)
ROWS = [[2, 0, 2, 17], [5, 5, 5, 1]]
PLACES = np.random.default_rng(0).integers(0, 18, (2, 20, 33))
MASK = np.random.default_rng(1).random(M[1:]) < 0.4
CLASSES = np.array([3, 0, -100, 34, 3, 7])


def positive(x):
    return x.abs() + 0.5


def attention(t, q, k, v, **options):
    return t.scaled_dot_product_attention(q, k, v, **options)


def split_heads(t, qkv):
    q, k, v = (x.unflatten(-1, (2, 16)).transpose(1, 2) for x in qkv.chunk(3, -1))
    return attention(t, q, k, v, is_causal=True).transpose(1, 2).flatten(2)


QKV = [(2, 3, 35, 8), (2, 3, 18, 8), (2, 3, 18, 5)]

FORMS = {
    **{
        f"{n} all": (lambda t, x, n=n: getattr(t, n)(x), [M])
        for n in ["sum", "mean", "var", "std", "max", "min", "norm"]
    },
    "floor_divide": (lambda t, x, y: t.div(x, positive(y), rounding_mode="floor") + x * y, [M, V]),
    "numbers": (lambda t, x: 2 / positive(x) + 3**x - (1 - x) * 4 + x**0, [M]),
    "powers": (lambda t, x: sum(positive(x) ** p for p in (1, 2, 3, 0.5, -1, -2, 1.7)), [M]),
    "gelu tanh": (lambda t, x: t.gelu(x * 3, approximate="tanh"), [M]),
    "softplus far": (lambda t, x: t.softplus(x * 200, 2, 10) + t.elu(x * 200), [M]),
    "clamp": (lambda t, x, a, b: t.clamp(x, a, b) + x.clamp(min=a) + x.clamp(max=b), [M, V, M]),
    "where": (lambda t, x, y: t.where(x > 0, x * y, y), [M, V]),
    "masked_fill": (lambda t, x, y: x.masked_fill(t.asarray(MASK), y), [M, ()]),
    # Views and moves.
    "transpose t movedim": (lambda t, x: x.movedim(0, -1).transpose(0, 2)[0].t(), [M]),
    "view squeeze unsqueeze": (lambda t, x: x.unsqueeze(1).view(1, 3, 1, 18, 35).squeeze(), [M]),
    "reshape flatten unflatten": (
        lambda t, x: x.mT.flatten(1).reshape(9, -1).unflatten(1, (7, 30)),
        [M],
    ),
    "contiguous": (lambda t, x: x.mT.contiguous(), [M]),
    "expand": (lambda t, x: x.expand(2, 3, 18, 35)[1:, :, 4:], [(3, 1, 35)]),
    "narrow select": (lambda t, x: x.narrow(1, 3, 14).select(2, 33) * x[:, 1:15, 0], [M]),
    "split": (lambda t, x: x.split([3, 17, 15], -1)[1].sum(-1) * x.split(20, -1)[1].sum(-1), [M]),
    "chunk unbind": (lambda t, x: x.chunk(2, 1)[1] * x.unbind(0)[2][:9], [M]),
    "basic index": (lambda t, x: x[None, 1:, ..., 2::3], [M]),
    "cat": (lambda t, x, y: t.cat([x, y, x], 1), [M, (3, 15, 35)]),
    "stack": (lambda t, x, y: t.stack([x, y], -1), [M, M]),
    "pad": (lambda t, x: t.pad(x, (2, -3, 0, 17), value=4), [M]),
    **{
        f"pad {m}": (lambda t, x, m=m: t.pad(x, (3, 2, 1, 17), m), [M])
        for m in ["reflect", "replicate", "circular"]
    },
    "flip": (lambda t, x: x.flip((0, 2)), [M]),
    "roll": (lambda t, x: x.roll((1, -20), (0, 2)) * x.roll(77), [M]),
    "repeat": (lambda t, x: x.repeat(2, 1, 3, 2), [M]),
    "repeat_interleave": (
        lambda t, x: x.repeat_interleave(3, 1).repeat_interleave(t.asarray([2, 0, 1]), 0),
        [M],
    ),
    "repeat_interleave flat": (lambda t, x: x.repeat_interleave(2), [(3, 5)]),
    "copy_ fill_ zero_": (
        lambda t, x, y: (x * 2).copy_(y) * x + (x * y).fill_(2) + (x + 1).zero_(),
        [M, V],
    ),
    # Indexing.
    "index_select last": (lambda t, x: x.index_select(-1, t.asarray(ROWS[1])), [M]),
    "gather": (lambda t, x: x.gather(1, t.asarray(PLACES)), [M]),
    "scatter_add scatter_add_": (
        lambda t, x, y: x.scatter_add(1, t.asarray(PLACES), y),
        [M, PLACES.shape],
    ),
    "scatter scatter_": (
        lambda t, x, y: x.scatter(0, t.asarray([[2, 0], [1, 2]]), y),
        [(3, 4), (2, 2)],
    ),
    "index arrays": (lambda t, x: x[t.asarray([[0], [2]]), :, t.asarray(ROWS)], [M]),
    "index mask": (lambda t, x: x[:, t.asarray(MASK)], [M]),
    "index_put_": (lambda t, x, y: x.clone().index_put_((t.asarray([2, 0]),), y), [M, V]),
    "index_put_ adds": (
        lambda t, x, y: x.clone().index_put_((t.asarray([2, 2]),), y, True),
        [M, V],
    ),
    # Reductions.
    **{
        f"{n} dims": (lambda t, x, n=n: getattr(t, n)(x, (0, -1)), [M])
        for n in ["sum", "mean", "var", "std", "amax", "amin", "logsumexp"]
    },
    "prod": (lambda t, x: t.prod(x, 0, keepdim=True), [M]),
    "max dim": (lambda t, x: x.max(1).values * x.min(1, keepdim=True).values[:, 0], [M]),
    **{f"norm {p}": (lambda t, x, p=p: t.norm(x, p, 1), [M]) for p in [1, 2, 3, np.inf, -np.inf]},
    **{f"cumsum {dim}": (lambda t, x, dim=dim: x.cumsum(dim), [M]) for dim in (0, 2)},
    "rank 0": (
        lambda t, x: x.cumsum(0) * x.sum() * x.max(0).values * x.flip(0) + x.softmax(0),
        [()],
    ),
    # Products.
    **{
        f"matmul {a} {b}": (lambda t, x, y: x @ y, [a, b])
        for a, b in [
            (M, (35, 7)),
            ((7, 18), M),
            (M, V),
            ((18,), M),
            (V, V),
            ((2, 1, 5, 18), M),
            ((18, 35), V),
            (V, (35, 4)),
        ]
    },
    "mm transposed": (lambda t, x, y: t.mm(x.t(), y.t()), [(35, 18), (7, 35)]),
    "bmm": (lambda t, x, y: t.bmm(x, y.mT), [M, M]),
    "linear vector": (lambda t, x, w, b: t.linear(x, w, b), [V, (33, 35), ()]),
    "conv2d": (lambda t, x, w, b: t.conv2d(x, w, b, (2, 1), 1), [M, (2, 3, 3, 2), (2,)]),
    "unfold": (lambda t, x: t.unfold(x, (2, 3), 2, 1, (3, 1)), [M]),
    "fold": (lambda t, x: t.fold(x, (5, 7), 3, padding=1), [M]),
    # Norms, attention and losses.
    **{
        f"{n} {dim}": (lambda t, x, n=n, dim=dim: getattr(t, n)(x, dim), [M])
        for n in ["softmax", "log_softmax"]
        for dim in (0, 2)
    },
    "layer_norm two dims": (lambda t, x, b: t.layer_norm(x.mT, (35, 18), None, b), [M, (35, 18)]),
    "group_norm": (lambda t, x, w, b: t.group_norm(x, 3, w, b), [(2, 6, 18, 35), (6,), (6,)]),
    "group_norm rank 3": (lambda t, x, w: t.group_norm(x, 6, w), [M, (18,)]),
    "group_norm rank 2": (lambda t, x: t.group_norm(x, 5), [(18, 35)]),
    "group_norm channels last": (
        lambda t, x, w: t.group_norm(x.permute(0, 3, 1, 2), 5, w),
        [(2, 3, 18, 35), V],
    ),
    "scaled_dot_product_attention": (attention, QKV),
    "attention causal": (lambda t, *x: attention(t, *x, is_causal=True, scale=0.7), QKV),
    "attention more keys": (
        lambda t, q, k: attention(t, q, k, k, is_causal=True),
        [(5, 8), (40, 8)],
    ),
    "attention bool mask": (lambda t, *x: attention(t, *x, attn_mask=t.asarray(MASK.T)), QKV),
    "attention bias": (
        lambda t, q, k, v, m: attention(t, q, k, v, attn_mask=m),
        [*QKV, (3, 35, 18)],
    ),
    "attention key bias": (
        lambda t, q, k, v, m: attention(t, q, k, v, attn_mask=m),
        [*QKV, (2, 1, 1, 18)],
    ),
    "attention groups": (lambda t, *x: attention(t, *x, enable_gqa=True), [(2, 6, 5, 8), *QKV[1:]]),
    "attention of split heads": (split_heads, [(2, 33, 96)]),
    "nll_loss": (lambda t, x: t.nll_loss(x, t.asarray(CLASSES)), [(6, 35)]),
    "cross_entropy": (lambda t, x: t.cross_entropy(x, t.asarray(CLASSES)), [(6, 35)]),
    "cross_entropy spatial": (
        lambda t, x: t.cross_entropy(x, t.asarray(PLACES[:, 0]), reduction="none"),
        [(2, 18, 33)],
    ),
    "cross_entropy smoothed": (
        lambda t, x: t.cross_entropy(x, t.asarray(CLASSES), label_smoothing=0.2),
        [(6, 35)],
    ),
    "cross_entropy soft": (lambda t, x, y: t.cross_entropy(x, y.softmax(1)), [(6, 35), (6, 35)]),
}
CASES = {f"{name} sample": case for name, case in gradient_cases().items()}
CASES |= {name: (function, list(map(Input, sizes))) for name, (function, sizes) in FORMS.items()}


def inputs(name, dtype):
    return [draw(wanted, dtype, seed) for seed, wanted in enumerate(CASES[name][1])]


@pytest.mark.parametrize("name", CASES)
def test_float64_gradients_are_the_slopes(name, layout):
    against_torch(CASES[name][0], inputs(name, tw.float64), layout, ulps=256)
    against_differences(CASES[name][0], inputs(name, tw.float64), layout)


@pytest.mark.parametrize("name", CASES)
def test_float32_gradients_are_pytorchs(name, layout):
    against_torch(CASES[name][0], inputs(name, tw.float32), layout)


FUSED = [
    f"{n} sample" for n in ["softmax", "layer_norm", "rms_norm", "gelu", "embedding", "linear"]
]
FUSED += ["softmax 2", "log_softmax 2", "group_norm", "group_norm channels last"]
FUSED += ["gather", "cross_entropy"]


@pytest.mark.parametrize("name", FUSED)
@pytest.mark.parametrize("dtype", [tw.bfloat16, tw.float16])
def test_halves_are_rounded_about_once(name, dtype, layout, instruction_set):
    # Softmax works from its rounded result.
    ulps = 2**16 if "softmax" in name else 64
    against_torch(CASES[name][0], inputs(name, dtype), layout, ulps)


LARGE = {
    "layer_norm": (
        lambda t, x, w, b: t.layer_norm(x, (200,), w, b),
        [(7, 301, 200), (200,), (200,)],
    ),
    "group_norm": (lambda t, x, w, b: t.group_norm(x, 4, w, b), [(3, 16, 70, 90), (16,), (16,)]),
    "group_norm last": (
        lambda t, x, w: t.group_norm(x.permute(0, 3, 1, 2), 4, w),
        [(1, 60, 70, 72), (72,)],
    ),
    "softmax": (lambda t, x: x.softmax(-1), [(5, 300, 211)]),
    "attention": (lambda t, *x: attention(t, *x, is_causal=True), [(3, 530, 40)] * 3),
    "cross attention": (attention, [(3, 100, 72), (3, 600, 72), (3, 600, 17)]),
    "embedding": (lambda t, w: t.embedding(t.asarray(PLACES), w), [(18, 700)]),
}


@cpu_only
@pytest.mark.parametrize("name", LARGE)
def test_large_gradients_do_not_depend_on_the_threads(name, layout, instruction_set, set_threads):
    function, sizes = LARGE[name]
    arrays = [normal(shape, tw.float32, seed) for seed, shape in enumerate(sizes)]
    against_torch(function, arrays, layout)
    found = set()
    for threads in (1, 2, 5):
        set_threads(threads)
        tensors = leaves(arrays, layout)
        grads = tw.grad(function(tw, *tensors).square().sum(), tensors)
        found.add(b"".join(grad.tobytes() for grad in grads))
    assert len(found) == 1


EDGES = np.array([-3.0, -1.0, -1.0, 0.0, 0.0, 1.0, 3.0, 3.0])


@pytest.mark.parametrize(
    "function",
    [
        *(lambda t, x, n=n: getattr(t, n)(x) for n in ["abs", "relu", "hardtanh", "max", "amin"]),
        *(lambda t, x, n=n: getattr(t, n)(x) for n in ["leaky_relu", "elu", "hardsigmoid", "prod"]),
        lambda t, x: x[:4].prod(),
        lambda t, x: x.clamp(-1, 1) + x.clamp(min=0) + x.clamp(max=3),
        lambda t, x: x.clamp(min=x.flip(0)) + x.clamp(x.roll(1), x.roll(1) + 2),
        lambda t, x: t.maximum(x, x.flip(0)),
        lambda t, x: x.abs() ** x.flip(0).abs(),
        lambda t, x: (x * 0).norm() + (x * 0).std() + x.norm(np.inf) + x.norm(0.5),
        lambda t, x: t.atan2(x, x),
    ],
)
def test_ties_zeros_and_kinks_go_as_in_pytorch(function, layout):
    against_torch(function, [EDGES], layout)


def test_only_the_last_write_to_a_place_gets_a_gradient(layout):
    against_differences(
        lambda t, x, y: x.scatter(1, t.asarray(PLACES), y),
        [normal(M, tw.float64), normal((M[0], 21, 34), tw.float64)],
        layout,
    )
    against_differences(
        lambda t, x, y: x.clone().index_put_((t.asarray([1, 1, 0]),), y),
        [normal(M, tw.float64)] * 2,
        layout,
    )


def test_the_padding_row_of_an_embedding_is_frozen(layout):
    against_torch(
        lambda t, w: t.embedding(t.asarray(ROWS), w, padding_idx=-13), [normal(M[1:])], layout
    )


@pytest.mark.parametrize("activation", ["relu", "gelu", "silu"])
def test_linear_with_an_activation(activation, layout):
    def function(t, x, w):
        fused = t is tw
        return t.linear(x, w, None, activation) if fused else getattr(t, activation)(x @ w.T)

    against_torch(function, [normal(M), normal((9, 35), seed=1)], layout)


def test_conversions_give_the_gradient_back_in_the_leafs_own_form(any_layout):
    x = make(normal(M, tw.bfloat16), any_layout).requires_grad_()
    y = x.to(tw.TILE, tw.float64).pad_to_tile(7).unpad_from_tile((3, 17, 36)).to(tw.ROW_MAJOR)
    (y * 3).sum().backward()
    assert (x.grad.dtype, x.grad.layout) == (tw.bfloat16, any_layout)
    assert_close(x.grad, np.broadcast_to(3.0 * (np.arange(18) < 17)[:, None], M), tw.bfloat16)
    assert not x.long().requires_grad


@pytest.mark.parametrize("wanted", list(np.ndindex(2, 2, 2)))
def test_each_gradient_of_group_norm_is_optional(wanted, layout):
    arrays = [normal((2, 6, 5, 35)), normal((6,), seed=1), normal((6,), seed=2)]
    weights = normal((2, 6, 5, 35), seed=3)
    oracles = [wide(array).requires_grad_() for array in arrays]
    TORCH.group_norm(oracles[0], 2, *oracles[1:]).backward(wide(weights))
    x, w, b = (
        make(a, layout).requires_grad_(bool(on)) for a, on in zip(arrays, wanted, strict=True)
    )
    y, mean, rstd = tw.group_norm_with_stats(x, 2, w, b)
    assert y.requires_grad == any(wanted)
    if any(wanted):
        y.backward(make(weights))
    direct = tw.group_norm_backward(make(weights), x, mean, rstd, w, *map(bool, wanted))
    for leaf, grad, oracle, on in zip((x, w, b), direct, oracles, wanted, strict=True):
        assert (leaf.grad is not None) == (grad is not None) == bool(on)
        for found in (leaf.grad, grad) if on else ():
            assert_close(found, oracle.grad, tw.float32, 16, oracle.grad.abs().max())


def assert_near(found, expected, dtype):
    expected = expected.detach()
    assert_close(found, expected, dtype, 16, expected.abs().max())


@pytest.mark.parametrize("dtype", [tw.float32, tw.float64, tw.bfloat16])
@pytest.mark.parametrize("first", [0, 1, 2])
def test_layer_norm_backward_from_its_statistics(first, dtype, layout):
    arrays = [normal(shape, dtype, seed) for seed, shape in enumerate([M, M[first:], M[first:], M])]
    x, w, b, grad = (make(array, layout) for array in arrays)
    oracles = [wide(array).requires_grad_() for array in arrays[:3]]
    expected = TORCH.native_layer_norm(oracles[0], M[first:], *oracles[1:], 1e-3)
    expected[0].backward(wide(arrays[3]))
    y, mean, rstd = tw.layer_norm_with_stats(x.requires_grad_(), M[first:], w, b, 1e-3)
    y.backward(grad)
    exact = tw.promote_types(dtype, tw.float32)
    assert_near(y.detach(), expected[0], dtype)
    assert_near(mean, expected[1].reshape(M[:first]), exact)
    assert_near(rstd, expected[2].reshape(M[:first]), exact)
    assert_near(x.grad, oracles[0].grad, dtype)
    grads = tw.layer_norm_backward(grad, x, mean, rstd, w)
    for found, oracle, kind in zip(grads, oracles, (dtype, exact, exact), strict=True):
        assert_near(found, oracle.grad, kind)
    with pytest.raises(ValueError, match="its leading dims"):
        tw.layer_norm_backward(grad, x, x, x)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_softmax_backward_from_its_result(name, dim, layout):
    x, grad = wide(normal(M)).requires_grad_(), normal(M, seed=1)
    y = getattr(x, name)(dim)
    y.backward(wide(grad))
    result = make(y.detach().float().numpy(), layout)
    assert_near(tw.softmax_backward(make(grad), result, dim, name != "softmax"), x.grad, tw.float32)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {"amsgrad": on}) for kind in ("Adam", "AdamW") for on in (False, True)),
        ("SGD", {"momentum": 0, "dampening": 0, "nesterov": False}),
        ("SGD", {"momentum": 0.8, "dampening": 0.3, "nesterov": False}),
        ("SGD", {"momentum": 0.8, "dampening": 0, "nesterov": True}),
    ],
)
def test_steps_as_functions_follow_pytorch_and_keep_their_inputs(kind, options, layout):
    oracle = wide(normal(M)).requires_grad_()
    optimizer = getattr(torch.optim, kind)([oracle], lr=0.1, weight_decay=0.2, **options)
    zero = make(np.zeros(M, "f4"), layout)
    param = make(normal(M), layout)
    state = [None] if kind == "SGD" else [zero, zero, zero if options["amsgrad"] else None]
    for step in (1, 2, 3):
        grad = normal(M, seed=step, deviation=100.0**-step)
        oracle.grad = wide(grad)
        optimizer.step()
        old, before = param, param.tobytes()
        if kind == "SGD":
            param, *state = tw.sgd_step(old, make(grad), *state, 0.1, weight_decay=0.2, **options)
        else:
            settings = (step, 0.1, 0.9, 0.999, 1e-8, 0.2, kind == "AdamW")
            param, *state = tw.adam_step(old, make(grad), *state, *settings)
        assert_near(param, oracle, tw.float32)
        assert (param.layout, old.tobytes(), zero.any().item()) == (layout, before, False)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("dtype", [tw.float32, tw.float64])
def test_attention_drops_the_same_weights_forwards_and_backwards(causal, dtype, layout):
    def seeded(*tensors):
        tw.manual_seed(5)
        return attention(tw, *tensors, dropout_p=0.3, is_causal=causal)

    arrays = [
        normal(shape, dtype, seed)
        for seed, shape in enumerate([(2, 50, 4), (2, 270, 4), (2, 270, 3)])
    ]
    identity = np.eye(270, dtype=numpy_dtype(dtype))
    kept = seeded(*(make(a) for a in (*arrays[:2], identity))).numpy() != 0
    visible = np.tri(50, 270, dtype=bool) if causal else np.ones((50, 270), bool)
    assert abs(kept[:, visible].mean() - 0.7) < 0.03

    def function(t, q, k, v):
        if t is tw:
            return seeded(q, k, v)
        scores = (q @ k.mT / 2).masked_fill(t.asarray(~visible), -np.inf)
        return (scores.softmax(-1) * t.asarray(kept) / 0.7) @ v

    against_torch(function, arrays, layout)


def test_a_query_with_no_key_has_no_gradient(layout):
    q, k, v = leaves([normal((4, 8), seed=seed) for seed in range(3)], layout)
    attention(tw, q, k, v, attn_mask=tw.asarray(np.tri(4, k=-1, dtype=bool))).sum().backward()
    assert not q.grad[0].any()
    assert all(x.grad.isfinite().all() for x in (q, k, v))


@pytest.mark.parametrize("shape", [(0, 4, 3), (2, 4, 0)])
def test_empty_tensors_have_gradients(shape, layout):
    x, w = leaves([normal(shape), normal((4,))], layout)
    results = [tw.group_norm(x, 2, w), tw.layer_norm(x.mT, 4, w), x.softmax(1), x.mT @ w]
    results += [x.repeat(2, 1, 1), x.cumsum(2), attention(tw, x, x, x), tw.pad(x, (1, 1))]
    sum(result.sum() for result in results).backward()
    assert x.grad.shape == shape
    assert w.grad.tolist() == [0] * 4


@given(st.data(), shapes(1, 4, 3000), layouts)
def test_chains_of_views(data, shape, layout):
    """The gradient of a view counts how often it has each element."""
    x = make(normal(shape), layout).requires_grad_()
    y, places = x, np.arange(x.numel()).reshape(shape)
    for _ in range(3):
        order = data.draw(st.permutations(range(y.ndim)))
        y, places = y.permute(order), places.transpose(order)
        key = tuple(data.draw(slices(size)) for size in y.shape)
        y, places = y[key], places[key]
    weights = normal((2, *y.shape), seed=1)
    y.expand(2, *y.shape).backward(make(weights, data.draw(layouts)))
    expected = np.bincount(places.ravel(), weights.astype(float).sum(0).ravel(), x.numel())
    assert_close(x.grad, expected.reshape(shape), tw.float32)
