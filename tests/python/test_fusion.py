"""Fusion gives the eager run's bits. tests/cpp/fusion_test.cpp counts its passes."""

import numpy as np
import pytest
import tilewise as tw
from hypothesis import given
from hypothesis import strategies as st
from oracle import make, normal
from strategies import floats, layouts, shapes, slices

pytestmark = pytest.mark.parametrize("backend", tw.backends(), indirect=True)


def owned(shape, layout=tw.ROW_MAJOR, dtype=tw.float32, seed=0):
    return make(normal(shape, dtype, seed)).to(layout, pad_value=np.nan, copy=True)


def assert_fuses_alike(function):
    eager = function()
    with tw.fusion():
        fused = function()
    for a, b in zip(eager, fused, strict=True):
        np.testing.assert_array_equal(a.double(), b.double())
        assert (a.shape, a.dtype, a.layout, a.tobytes()) == (
            b.shape,
            b.dtype,
            b.layout,
            b.tobytes(),
        )


STEPS = [
    lambda x, y: x + y,
    lambda x, y: tw.silu(x) * x,
    lambda x, y: tw.where(x > 0, y, x * 0.3),
    lambda x, y: x.sinh().clamp(-9, 9),
    lambda x, y: (x * 1).add_(y),
    lambda x, y: x.flatten().tanh().reshape(x.shape),
    lambda x, y: x.unsqueeze(0).expand(2, *x.shape).mul(2)[1],
    lambda x, y: tw.layer_norm(x, x.shape[-1:]) - y,
    lambda x, y: x - x.mean(),
]


@given(st.data(), shapes(1, 4, 2000), layouts, floats)
def test_random_chains_through_views(data, shape, layout, dtype):
    plan, sizes = [], list(shape)
    for _ in range(data.draw(st.integers(1, 6))):
        order = data.draw(st.permutations(range(len(sizes))))
        sizes = [sizes[dim] for dim in order]
        key = tuple(data.draw(st.just(slice(None)) | slices(size)) for size in sizes)
        sizes = [len(range(size)[part]) for size, part in zip(sizes, key, strict=True)]
        other = owned(sizes[data.draw(st.integers(0, len(sizes))) :], data.draw(layouts), dtype)
        plan.append(
            (order, key, data.draw(st.sampled_from(STEPS)), other, data.draw(st.booleans()))
        )

    def run():
        x, kept = owned(shape, layout, dtype) * 2, []
        for order, key, step, other, keeps in plan:
            kept += [x] * keeps
            x = step(x.permute(order)[key], other)
        return [x, *kept]

    assert_fuses_alike(run)


@pytest.mark.parametrize("dtype", [tw.float32, tw.bfloat16])
def test_work_after_norms_and_products(layout, dtype, backend):
    # Only the cpu backend has threads and blocks to fill.
    rows = 70 if backend == "cpu" else 3
    x, z = (owned((2, 24, rows, 90), layout, dtype, seed) for seed in range(2))
    w, c = owned((90, 90), layout, dtype, 2), owned((24, 1, 1), layout, dtype, 3)
    last = x.permute(0, 3, 1, 2)
    assert_fuses_alike(
        lambda: [
            tw.silu(tw.group_norm(x, 8)),
            tw.group_norm(x, 4, c.flatten()) * c + z,
            tw.silu(tw.group_norm(last, 9)) + z.permute(0, 3, 1, 2),
            z + tw.gelu(tw.layer_norm(x, 90, w[0], w[1])) * w[2],
            tw.rms_norm(x, (rows, 90)).exp(),
            z + tw.linear(x, w, w[0]).relu() * c,
            (x @ w[:, :3]).tanh() + z[..., :3],
            (x @ w[0]) * z[..., 0],
            (w[0] @ x.mT) * z[..., 0],
            (x[..., :3, :3] @ z[..., :3, :3]) + 1,
            (x @ w) > z,
        ]
    )


def test_a_mean_and_variance_after_a_swap(layout):
    with tw.fusion():
        x = tw.asarray([[[1.0, 2, 3, 4], [3, 6, 9, 12]]], layout=layout).clone().mul(1).mT
        assert x.mean(2, True).flatten().tolist() == [2, 4, 6, 8]
        assert x.var(2, False, True).flatten().tolist() == [1, 4, 9, 16]


def test_a_shape_may_change_between_calls():
    table = tw.arange(10.0, 60, 10)
    with tw.fusion():
        assert [(table * 1)[tw.arange(n)].sum().item() for n in (1, 2, 3, 4)] == [10, 30, 60, 100]


def test_writes_to_an_input_come_after_the_work_that_reads_it():
    array = np.ones(3, np.float32)
    x, lent, early, w = tw.ones(3), tw.ones(3), tw.ones(3), tw.ones(3, 3, requires_grad=True)
    window = early.numpy()
    w.grad = tw.ones(3, 3)
    with tw.fusion():
        results = [x * 2, lent * 2, early * 2, tw.asarray(array) * 2, (x @ w) - 1]
        middle = x + 1
        end = middle * 1
        tw.optim.SGD([w], 1).step()
        lent.numpy()[:] = array[:] = window[:] = 7
    x.zero_()
    assert [it.tolist() for it in [*results, middle, end]] == [[2, 2, 2]] * 7


def test_chains_longer_and_wider_than_a_program():
    terms = [owned((40,), seed=seed) for seed in range(30)]

    def run():
        x = sum(terms)
        for _ in range(300):
            x = (x * x + 0.3).sin()
        return [x]

    assert_fuses_alike(run)


def test_gradients_are_the_same(layout):
    def run():
        x, w = (owned(shape, layout).requires_grad_() for shape in [(3, 20, 40), (80, 40)])
        a, b = tw.linear(tw.layer_norm(x, 40) * 2, w).chunk(2, -1)
        loss = (x + tw.silu(a) * b.tanh()).square().mean()
        return [loss, *tw.grad(loss, [x, w])]

    assert_fuses_alike(run)


def test_gradients_of_transposed_inputs_are_summed_in_the_same_order(layout):
    x, w, b = owned((33, 33), layout), owned((33, 33), layout, seed=1), owned((33,), seed=2)
    assert_fuses_alike(lambda: tw.grad((x.T * b.requires_grad_() * w).sum(), b))
