"""Modules, optimizers and dropout, beside PyTorch's."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import tilewise as tw
import torch
from oracle import assert_close, cpu_only, make, normal, wide
from tilewise import nn


def tree(nn):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(19, 36, padding_idx=0)
            self.layers = nn.ModuleList(
                [nn.Sequential(nn.LayerNorm(36), nn.Linear(36, 36), nn.GELU()), nn.GroupNorm(3, 33)]
            )
            self.parts = nn.ModuleDict({"drop": nn.Dropout(0.5), "head": nn.Linear(36, 19, False)})
            self.parts["head"].weight = self.table.weight
            self.gain = nn.Parameter(self.table.weight[1].detach().clone())
            self.register_buffer("shift", self.gain.detach() * 2)
            self.register_buffer("cache", self.gain.detach() * 3, persistent=False)

        def forward(self, ids):
            x = self.table(ids) * self.gain + self.shift
            for layer in self.layers:
                x = x + layer(x)
            return self.parts["head"](self.parts["drop"](x))

    return Model()


def assert_same_gradients(ours, theirs):
    for (name, a), (other, b) in zip(
        ours.named_parameters(), theirs.named_parameters(), strict=True
    ):
        assert name == other
        assert_close(a.grad, b.grad, tw.float32, 64, max(b.grad.abs().max(), 1))


def test_a_tree_of_modules_is_pytorchs(layout):
    ours, theirs = tree(nn).eval().to(layout), tree(torch.nn).eval()
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert [name for name, _ in ours.named_modules()] == [
        name for name, _ in theirs.named_modules()
    ]
    assert ours.load_state_dict(theirs.state_dict()) == ([], [])
    ids = np.random.default_rng(0).integers(0, 19, (2, 33))
    found, expected = ours(make(ids, layout)), theirs.double()(torch.from_numpy(ids))
    assert found.layout == layout
    assert_close(found, expected.detach(), tw.float32, 64, 10)
    found.square().mean().backward()
    expected.square().mean().backward()
    assert_same_gradients(ours, theirs)
    assert next(ours.parameters()) is ours.gain
    ours.zero_grad()
    assert ours.gain.grad is None


def test_a_state_that_does_not_fit_changes_nothing():
    model = tree(nn)
    before = {name: value.clone() for name, value in model.state_dict().items()}
    state = {name: value + 1 for name, value in before.items()}
    with pytest.raises(
        ValueError, match=r"'layers.1.bias' has shape \[33\] in the module, but \[3\]"
    ):
        model.load_state_dict({**state, "layers.1.bias": np.zeros(3)})
    state["extra"] = state.pop("gain")
    with pytest.raises(
        ValueError, match=r'state lacks \["gain"\], and the module lacks \["extra"\]'
    ):
        model.load_state_dict(state)
    assert all((value == before[name]).all() for name, value in model.state_dict().items())
    del state["parts.head.weight"]
    assert model.load_state_dict(state, strict=False) == (["gain"], ["extra"])


def test_attributes_register_and_unregister():
    layer = nn.Linear(2, 3)
    with pytest.raises(TypeError, match="'weight' is a parameter"):
        layer.weight = layer.weight * 2
    layer.bias = None
    assert list(layer.state_dict()) == ["weight"]
    assert layer(tw.zeros(2)).tolist() == [0, 0, 0]
    layer.bias = tw.ones(3, requires_grad=True) * 2
    assert layer(tw.zeros(2)).tolist() == [2, 2, 2]
    with pytest.raises(ValueError, match="contains its parent"):
        layer.owner = nn.Sequential(layer)
    assert repr(nn.Sequential(nn.Dropout(0.1))) == "Sequential(\n  (0): Dropout(p=0.1)\n)"


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_modules_can_be_copied(duplicate):
    model = nn.ModuleList([nn.MultiheadAttention(4, 2, 0.5), nn.Linear(4, 4), nn.Dropout()]).eval()
    model[1].weight = model[0].out_proj.weight
    model[2].p = 1
    twin = duplicate(model.to(tw.TILE))
    x = tw.randn(3, 4)
    assert twin[0](x, x, x)[0].tolist() == model[0](x, x, x)[0].tolist()
    assert twin[1].weight is twin[0].out_proj.weight
    assert twin[1].weight.data_ptr() != model[1].weight.data_ptr()
    assert list(twin.state_dict()) == list(model.state_dict())
    assert not twin.train()[2](x).any()


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("cross", [False, True])
def test_multihead_attention(batch_first, need_weights, cross, layout):
    theirs = torch.nn.MultiheadAttention(36, 3, batch_first=batch_first)
    torch.nn.init.normal_(theirs.in_proj_bias)
    ours = nn.MultiheadAttention(36, 3, batch_first=batch_first).to(layout)
    ours.load_state_dict(theirs.state_dict())
    keys = 7 if cross else 5
    arrays = [normal((2, n, 36) if batch_first else (n, 2, 36), seed=n) for n in (5, keys)]
    masks = {
        "key_padding_mask": np.arange(keys) > [[3], [9]],
        "attn_mask": ~np.tri(5, keys, 1, bool),
    }

    def run(module, convert, as_mask):
        q, k = map(convert, arrays)
        k = k if cross else q
        given = {name: as_mask(mask) for name, mask in masks.items()}
        result = module(q, k, k, need_weights=need_weights, **given)
        result[0].square().sum().backward()
        return result

    found = run(ours, lambda a: make(a, layout), make)
    for a, b in zip(found, run(theirs.double(), wide, torch.from_numpy), strict=True):
        assert (a is None) == (b is None)
        if a is not None:
            assert_close(a, b.detach(), tw.float32, 16, 1)
    assert_same_gradients(ours, theirs)


OPTIMIZERS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True}),
    ("Adam", {"weight_decay": 0.1}),
    ("AdamW", {}),
    ("AdamW", {"betas": (0.5, 0.9), "eps": 1e-3, "weight_decay": 0.3}),
]


@pytest.mark.parametrize(("name", "settings"), OPTIMIZERS)
@pytest.mark.parametrize("dtype", [tw.float32, tw.bfloat16, tw.float64])
def test_optimizers_step_as_pytorchs(name, settings, dtype, layout, instruction_set):
    arrays = [
        normal(shape, dtype, seed)
        for seed, shape in enumerate([(70, 75), (35,), (), (0, 2), (5, 3)])
    ]
    ours = [make(array, layout).requires_grad_() for array in arrays]
    ours[-1] = make(arrays[-1].T, layout).T.requires_grad_()
    theirs = [wide(array).requires_grad_() for array in arrays]
    optimizers = [
        getattr(library.optim, name)(
            [{"params": it[:1]}, {"params": it[1:], "lr": 0.03}], 0.01, **settings
        )
        for library, it in [(tw, ours), (torch, theirs)]
    ]
    for step in range(5):
        for a, b in list(zip(ours, theirs, strict=True))[step == 2 :]:
            grad = normal(a.shape, dtype, 10 + step)
            a.grad, b.grad = make(grad, layout), wide(grad)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] *= 0.9
            optimizer.step()
            optimizer.zero_grad()
    for a, b in zip(ours, theirs, strict=True):
        assert_close(a, b.detach(), dtype, 16, 1)


def test_master_weights_keep_small_steps_and_follow_writes(layout):
    w = tw.ones(40, dtype=tw.bfloat16, layout=layout, requires_grad=True)
    w.grad = tw.ones_like(w)
    optimizer = tw.optim.SGD([w], lr=2**-12)
    for step in range(512):
        if step == 256:
            w.detach()[0] = 2
        optimizer.step()
    assert w[:2].tolist() == [2 - 2**-4, 1 - 2**-3]


def test_bad_optimizer_input_is_refused():
    w = tw.ones(2, requires_grad=True)
    for params, settings, message in [
        ([], {}, "no parameters"),
        ([w, w], {}, "twice"),
        ([w * 2], {}, "not a leaf"),
        ([w], {"lr": -1}, "lr must be"),
        ([w], {"betas": (0.9, 1)}, "betas"),
    ]:
        with pytest.raises(ValueError, match=message):
            tw.optim.AdamW(params, **settings)
    w.grad = tw.ones(2)
    other = tw.optim.Adam([w])
    other.step()
    with pytest.raises(ValueError, match=r"'state.0.exp_avg' must have shape \[3\]"):
        tw.optim.Adam([tw.ones(3)]).load_state_dict(other.state_dict())
    with pytest.raises(ValueError, match="this SGD has no"):
        tw.optim.SGD([w]).load_state_dict(other.state_dict())
    loss = w.square().sum()
    other.step()
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()


@pytest.mark.parametrize("order", [2, 1, np.inf])
@pytest.mark.parametrize("limit", [0.5, 1e6])
def test_clipping(order, limit, layout):
    grads = [normal(shape, mean=0.3, seed=len(shape)) for shape in [(40, 35), (7,), ()]]
    ours = [make(grad, layout).requires_grad_() for grad in grads]
    theirs = [wide(grad).requires_grad_() for grad in grads]
    for a, b, grad in zip(ours, theirs, grads, strict=True):
        a.grad, b.grad = make(grad, layout), wide(grad)
    expected = torch.nn.utils.clip_grad_norm_(theirs, limit, order)
    assert_close(nn.utils.clip_grad_norm_([*ours, tw.ones(1)], limit, order), expected, tw.float32)
    for a, b in zip(ours, theirs, strict=True):
        assert_close(a.grad, b.grad, tw.float32)
    ours[0].grad[0, 0] = np.inf
    with pytest.raises(RuntimeError, match="the norm of the gradients is inf"):
        tw.clip_grad_norm_(ours, limit, order, error_if_nonfinite=True)


def test_dropout_is_seeded_and_its_gradient_has_the_same_zeros(layout, instruction_set):
    x = make(np.ones((3, 70, 90), np.float32), layout).requires_grad_()
    tw.manual_seed(3)
    y = tw.dropout(x, 0.25)
    assert (y != tw.dropout(x, 0.25)).any()
    tw.manual_seed(3)
    with tw.backend("reference"):
        assert tw.dropout(tw.ones(x.shape), 0.25).tolist() == y.tolist()
    assert set(y.numpy().ravel()) == {0, np.float32(4 / 3)}
    dropped = y.numpy().ravel() == 0
    assert abs(dropped.mean() - 0.25) < 0.01
    for gap in (1, 16, 32, 128):
        assert abs((dropped[gap:] & dropped[:-gap]).mean() - 0.0625) < 0.008
    assert tw.grad(y.sum(), x)[0].tolist() == y.tolist()
    assert tw.dropout(x, 0.25, training=False) is x
    with pytest.raises(ValueError, match="from 0 to 1, not 2"):
        tw.dropout(x, 2)


@cpu_only
def test_memory_stays_flat_over_a_thousand_steps():
    model = tree(nn).to(tw.TILE)
    optimizer = tw.optim.AdamW(model.parameters())
    ids = tw.ones(4, 33, dtype=tw.int64, layout=tw.TILE)
    pages = []
    for step in range(1101):
        with tw.fusion() if step % 2 else tw.enable_grad():
            tw.cross_entropy(model(ids).flatten(0, 1), ids.flatten()).backward()
            optimizer.step()
            optimizer.zero_grad()
        if step % 1000 == 100:
            pages.append(int(Path("/proc/self/statm").read_text().split()[1]))
    assert pages[1] - pages[0] < 128


def test_late_assignments_keep_one_order_and_buffers_are_the_callers():
    model, buffer = nn.Module(), tw.tensor([1.001])
    model.first = None
    model.register_buffer("gain", None)
    model.register_buffer("shift", buffer)
    model.second = nn.Linear(1, 1, False)
    model.first, model.gain = nn.Linear(1, 1, False), nn.Parameter(tw.ones(1))
    for it in (model, copy.deepcopy(model)):
        assert list(dict(it.named_parameters())) == ["gain", "second.weight", "first.weight"]
        assert list(dict(it.named_children())) == ["second", "first"]
    assert (model.to(tw.bfloat16).shift.dtype, buffer.dtype) == (tw.bfloat16, tw.float32)
    optimizer = tw.optim.SGD(model.parameters())
    optimizer.param_groups[0]["params"].pop()
    with pytest.raises(ValueError, match="only settings may change"):
        optimizer.step()


@cpu_only
@pytest.mark.parametrize("p", [5e-6, 1 - 5e-6])
def test_dropout_keeps_a_rate_that_is_near_0_or_1(p):
    tw.manual_seed(0)
    ones = tw.ones(200_000)
    kept = [tw.count_nonzero(tw.dropout(ones, p)).item() for _ in range(200)]
    rare = sum(min(it, 200_000 - it) for it in kept)
    # 200 are expected, with a deviation of about 15.
    assert 150 < rare < 250
