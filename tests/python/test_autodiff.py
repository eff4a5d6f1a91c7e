"""The backward pass itself: the graph, writes in place, and memory."""

import copy
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tilewise as tw
import torch
from gradcheck import against_torch
from oracle import cpu_only, normal


def leaf(*values, layout=tw.ROW_MAJOR):
    return tw.tensor(values, tw.float32, layout, requires_grad=True)


def test_cat_with_an_untracked_input(layout):
    b = leaf(0, 0, 0, layout=layout)
    tw.cat([tw.zeros(2), b]).dot(tw.arange(1.0, 6)).backward()
    assert b.grad.tolist() == [3, 4, 5]


def test_repeated_indices_add_up(layout):
    y = leaf(1, layout=layout)
    assert tw.grad(y[[0, 0]][0], y)[0].tolist() == [1]
    assert tw.grad(y[[0, 0]].sum(), y)[0].tolist() == [2]
    assert y.grad is None


def test_both_operands_broadcast(layout):
    w = tw.ones(3, 1, layout=layout, requires_grad=True)
    bias = tw.zeros(1, 3, layout=layout, requires_grad=True)
    loss = (tw.ones(2, 3) @ w + bias - tw.zeros(2, 1)).square().sum()
    loss.backward()
    assert (loss.item(), w.grad.tolist(), bias.grad.tolist()) == (54, [[36]] * 3, [[12] * 3])


def test_gradients_add_up_and_share_no_memory():
    a, b = leaf(1, 2), leaf(3, 4)
    seed = tw.ones(2)
    for _ in range(2):
        (a + b).backward(seed)
    a.grad.mul_(10)
    assert (a.grad.tolist(), b.grad.tolist(), seed.tolist()) == ([20, 20], [2, 2], [1, 1])


def test_grad_of_intermediates_and_unused_inputs():
    x, unused = leaf(1, 2), leaf(0)
    h = (x * 2).view(2, 1)
    h.retain_grad()
    y = h.t().square().sum()
    dh, dx, none = tw.grad(y, [h, x, unused], retain_graph=True, allow_unused=True)
    assert (dh.tolist(), dx.tolist(), none) == ([[4], [8]], [8, 16], None)
    with pytest.raises(RuntimeError, match="no output depends on input 0"):
        tw.grad(y, unused)
    y.backward()
    assert h.grad.tolist() == [[4], [8]]
    with pytest.raises(RuntimeError, match="earlier pass has freed what square saved"):
        y.backward()
    assert x.grad.tolist() == [8, 16]


def test_no_grad_and_freezing():
    x = leaf(1, 2)
    with tw.no_grad():
        assert not (x * 2).requires_grad
        assert not x[0].requires_grad
        with tw.enable_grad():
            (x * 2).sum().backward()
        x -= x.grad
    assert (x.is_leaf, x.tolist(), x.detach().requires_grad) == (True, [-1, 0], False)
    x.requires_grad = False
    assert not (x * 2).requires_grad
    assert x.requires_grad_().grad.tolist() == [2, 2]
    assert copy.deepcopy(x).requires_grad
    assert "requires_grad=True" in repr(x)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x.add_(1), RuntimeError, "add: .* is a leaf"),
        (lambda x: x[0].zero_(), RuntimeError, "a view of a leaf"),
        (lambda x: x.__setitem__([0], 5), RuntimeError, "is a leaf"),
        (lambda x: (x * 2).backward(), ValueError, r"shape \[2\] needs a gradient"),
        (lambda x: (x * 2).backward(tw.ones(3)), ValueError, r"has shape \[3\]"),
        (lambda x: x.detach().sum().backward(), RuntimeError, "does not require a gradient"),
        (lambda x: (x * 2).requires_grad_(False), RuntimeError, "not a leaf"),
        (lambda x: x.long().requires_grad_(), TypeError, "int64"),
        (lambda x: setattr(x, "grad", tw.ones(3)), ValueError, r"of shape \[2\]"),
        (lambda x: tw.full(3, x[0]), TypeError, "full"),
    ],
)
def test_misuse_is_an_error_and_changes_nothing(call, error, message):
    x = leaf(1, 2)
    earlier = x.square().sum()
    with pytest.raises(error, match=message):
        call(x)
    earlier.backward()
    assert (x.tolist(), x.grad.tolist()) == ([1, 2], [2, 4])


def test_a_tracked_write_through_an_untracked_view_is_an_error():
    with tw.no_grad():
        view = tw.zeros(2, 2)[0]
    with pytest.raises(RuntimeError, match="made under no_grad"):
        view += leaf(1, 2)


WRITES = [
    lambda t: t.add_(1),
    lambda t: t.detach()[1:].fill_(3),
    lambda t: t.data.copy_(tw.ones(2)),
    lambda t: t.view(tw.int32).zero_(),
    lambda t: t.scatter_(0, tw.asarray([0]), 2.0),
    lambda t: t.__setitem__([0], 5),
    lambda t: tw.exp(tw.ones(2), out=t),
]


@pytest.mark.parametrize("write", WRITES)
def test_a_changed_saved_tensor_is_an_error(write):
    x, early = leaf(1, 2), leaf(1)
    h = x * 1
    y = h.sin().sum() + early.sum()
    write(h)
    with pytest.raises(RuntimeError, match=r"sin saved a tensor of shape \[2\]"):
        y.backward()
    assert (x.grad, early.grad) == (None, None)


@pytest.mark.host_only
def test_writes_by_other_libraries_cannot_change_a_gradient():
    x, owned, later = leaf(1, 1), tw.ones(2), tw.ones(2)
    array, lent = np.ones(2, np.float32), owned.numpy()
    y = (x * tw.asarray(array) + x * owned + x * later).sum()
    array[:] = lent[:] = 9
    torch.from_dlpack(later).fill_(9)
    with pytest.raises(ValueError, match="read-only"):
        later.numpy()[:] = 9
    y.backward()
    assert x.grad.tolist() == [3, 3]
    assert later.numpy().flags.writeable


def fill_rows(t, x, y):
    out = t.zeros_like(x)
    early = out[1]
    for i in range(3):
        out[i] = x[2 - i] * y
    return out * early


def write_views(t, x, y):
    h = x * 1
    before, wide = h[:, 2:9].mT, h[1].expand(2, 18, 35)
    h[1:, ::2].mul_(y)
    h.permute(2, 0, 1)[3:20] += 2
    h[0].mT[1:5].exp_()
    return h * before.sum() + wide.sum(0)


def write_self(t, x, y):
    h = x * 1
    h *= y
    h += h.flip(0)
    h.sin_().relu_()
    return h


def write_masks(t, x, y):
    h = x * 1
    h[h > 1] = 0
    h[[2, 0], 3] = y
    h[1, :, 4] = 7
    return h.masked_fill_(h < -1, 2)


@pytest.mark.parametrize("function", [fill_rows, write_views, write_self, write_masks])
def test_writes_in_place_and_through_views(function, any_layout):
    against_torch(function, [normal((3, 18, 35)), normal((35,), seed=1)], any_layout)


def test_out_takes_the_history_of_the_result():
    x, old = leaf(1, 2), leaf(5, 5)
    out = old * 2
    tw.mul(x, x, out=out).sum().backward()
    assert (x.grad.tolist(), old.grad) == ([2, 4], None)


@pytest.mark.host_only
def test_saved_tensors_are_freed_by_the_pass():
    """A borrowed array lives exactly as long as something holds its storage."""
    array = np.ones(2, np.float32)
    alive = weakref.ref(array)
    y = (leaf(1, 2) * tw.asarray(array)).sum()
    del array
    y.backward(retain_graph=True)
    gc.collect()
    assert alive() is not None
    y.backward()
    assert alive() is None


@cpu_only
@pytest.mark.parametrize("runs_backward", [False, True])
def test_a_chain_of_a_million_ops(runs_backward):
    x = y = leaf(1)
    for _ in range(500_000):
        y = (y + 1)[:]
    if runs_backward:
        y.backward()
    assert x.grad.item() == 1 if runs_backward else y.item() == 500_001
    del y


@cpu_only
def test_threads_share_a_leaf():
    w = tw.ones(300_000, requires_grad=True)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: (w * i).sum().backward(), range(40)))
    assert (w.grad == sum(range(40))).all()


def test_no_grad_decorates_generators_and_can_be_used_again():
    x, scope = leaf(1), tw.no_grad()

    @tw.no_grad
    def stream():
        yield x * 2

    for y in stream():
        assert (y.requires_grad, tw.is_grad_enabled()) == (False, True)
        with scope, scope:
            assert not tw.is_grad_enabled()
    assert tw.is_grad_enabled()


def test_changes_to_a_leaf_between_the_passes():
    converted, frozen, saved = leaf(1), leaf(1), leaf(1)
    saved.grad = tw.ones(1)
    y = converted * saved.grad + frozen + saved
    converted.data = converted.data.to(tw.TILE, tw.float64)
    frozen.requires_grad_(False)
    y.backward()
    assert (converted.grad.dtype, converted.grad.item()) == (tw.float64, 1)
    assert (frozen.grad, saved.grad.item()) == (None, 2)


def test_a_list_of_tracked_tensors_is_refused():
    with pytest.raises(TypeError, match="would lose their gradients"):
        tw.zeros(1, 2)[:] = [[1.0, leaf(1)[0]]]
