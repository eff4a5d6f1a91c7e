"""The moreh ops against PyTorch's autograd in float64, with NaN in the padding of their inputs."""

import re
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from test_ttnn import DEVICE, L1, ROWS, TILE, check, heads, integers, packed, put, spoil, values
from tilewise import ttnn
from tilewise.ttnn._op import OPS

# The layer only translates, so the reference backend would show nothing more.
pytestmark = pytest.mark.parametrize("backend", ["cpu", "fusion"], indirect=True)

moreh = ttnn.operations.moreh


@pytest.fixture(params=[ttnn.float32, ttnn.bfloat16], ids=lambda it: it.name)
def dtype(request):
    return request.param


def blank(like, dtype=ttnn.float32):
    return put(torch.full(like.shape, torch.nan), dtype)


def derive(function, *inputs):
    """The result, a gradient for it, and the gradients of the inputs."""
    leaves = [it.clone().requires_grad_() for it in inputs]
    result = function(*leaves)
    grad = values(*result.shape, seed=9)
    return result.detach(), grad, torch.autograd.grad(result, leaves, grad)


def run(op, expected, outputs, dtype, /, *args, needs_outputs=False, **kwargs):
    """Checks `op` with the keywords in `outputs` preallocated, and also without them."""
    many = isinstance(expected, list | tuple)
    pairs = list(zip(outputs.split(), expected if many else [expected], strict=True))
    for outs in [{key: blank(it, dtype) for key, it in pairs if it is not None}, {}]:
        inputs, named = put(list(args), dtype), {key: put(it, dtype) for key, it in kwargs.items()}
        found = op(*inputs, **named, **outs)
        spoil([*inputs, *named.values()])
        check(found, expected, dtype)
        for (key, _), it in zip(pairs, found if many else [found], strict=True):
            assert it is outs.get(key, it)
            assert it is None or (it.layout, it.device()) == (TILE, DEVICE)
        if needs_outputs:
            break
    if dtype is ttnn.bfloat16:
        assert_rounded_once(op, pairs, args, kwargs)


def assert_rounded_once(op, pairs, args, kwargs):
    """Outputs in block floats hold the float32 results, packed."""
    results = []
    for given, kept in [(ttnn.bfloat16, ttnn.bfloat8_b), (ttnn.float32, ttnn.float32)]:
        outs = {key: blank(it, kept) for key, it in pairs if it is not None}
        named = {key: halved(it, given) for key, it in kwargs.items()}
        op(*(halved(it, given) for it in args), **named, **outs)
        results.append([packed(it) for it in outs.values()])
    torch.testing.assert_close(*results, rtol=0, atol=0)


def halved(value, dtype):
    """A tensor of floats with the values that bfloat16 holds of them, as `dtype`."""
    is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
    return ttnn.typecast(put(value, ttnn.bfloat16), dtype) if is_float else put(value)


def only(required, results):
    return [it if wanted else None for wanted, it in zip(required, results, strict=True)]


def test_all_37_have_both_spellings_and_a_test():
    ops = {it.__name__[6:]: it for it in OPS if it.__name__.startswith("moreh_")}
    del ops["full"], ops["full_like"]
    assert len(ops) == 37
    tested = re.findall(r"moreh\.(\w+)", Path(__file__).read_text())
    for name, op in ops.items():
        short = name.removesuffix("_pow")
        assert getattr(ttnn, f"moreh_{name}") is getattr(moreh, short) is op
        assert short in tested


@pytest.mark.parametrize("shape", [(2, 6, 5, 35), (2, 6, 2, 3, 5)])
@pytest.mark.parametrize(
    "required", [(True, True, True), (True, False, False), (False, True, False)]
)
def test_group_norm(dtype, shape, required):
    x, gamma, beta = values(*shape), values(1, 1, 1, 6), values(1, 1, 1, 6, seed=1)
    y, grad, grads = derive(
        lambda x, g, b: F.group_norm(x, 3, g.flatten(), b.flatten(), 0.1), x, gamma, beta
    )
    var, mean = torch.var_mean(x.reshape(1, 1, 2, 3, -1), -1, correction=0)
    stats = [mean, (var + 0.1).rsqrt()]
    expected, flags = [y, *only(required[1:], stats)], {"are_required_outputs": required}
    run(moreh.group_norm, expected, "output mean rstd", dtype, x, 3, 0.1, gamma, beta, **flags)
    mean, rstd = put(stats)
    run(
        lambda grad, x, **rest: moreh.group_norm_backward(grad, x, mean, rstd, 3, **rest, **flags),
        *(only(required, grads), "input_grad gamma_grad beta_grad", dtype, grad, x),
        gamma=gamma,
    )


@pytest.mark.parametrize("dims", [1, 2, 4])
@pytest.mark.parametrize("required", [(True, True, True), (False, True, False)])
def test_layer_norm(dtype, dims, required):
    x = values(2, 3, 1, 5, 35)
    sizes = x.shape[-dims:]
    gamma, beta = values(*sizes), values(*sizes, seed=1)
    y, grad, grads = derive(lambda x, g, b: F.layer_norm(x, sizes, g, b, 0.1), x, gamma, beta)
    var, mean = torch.var_mean(x.flatten(-dims), -1, correction=0)
    stats, outputs = [mean, (var + 0.1).rsqrt()], "output mean rstd"
    run(moreh.layer_norm, [y, None, None], outputs, dtype, x, dims, 0.1, gamma, beta)
    run(
        moreh.layer_norm, [y, *stats], outputs, dtype, x, dims, 0.1, gamma, beta, needs_outputs=True
    )
    mean, rstd = put(stats)
    run(
        lambda grad, x, **rest: moreh.layer_norm_backward(grad, x, mean, rstd, dims, **rest),
        *(only(required, grads), "input_grad gamma_grad beta_grad", dtype, grad, x),
        gamma=gamma,
        needs_outputs=True,
    )


@pytest.mark.parametrize("dim", [0, 3, 4])
@pytest.mark.parametrize(
    ("forward", "backward", "function", "options"),
    [
        (moreh.softmax, moreh.softmax_backward, F.softmax, {}),
        (moreh.softmin, moreh.softmin_backward, F.softmin, {}),
        (moreh.logsoftmax, moreh.logsoftmax_backward, F.log_softmax, {}),
        (moreh.softmax, moreh.softmax_backward, F.log_softmax, {"op": moreh.SoftmaxOp.LOGSOFTMAX}),
    ],
)
def test_softmax(dtype, dim, forward, backward, function, options):
    x = values(3, 1, 2, 5, 35)
    y, grad, (expected,) = derive(lambda x: function(x, dim), x)
    run(forward, y, "output_tensor", dtype, x, dim, **options)
    run(backward, expected, "input_grad_tensor", ttnn.float32, y, grad, dim, **options)


@pytest.mark.parametrize("required", [(True, True), (False, True), (True, False)])
def test_products(dtype, required):
    flags = {"are_required_outputs": required}
    a, b = values(2, 1, 3, 5, 35), values(4, 1, 35, 6)
    y, grad, grads = derive(torch.matmul, a, b)
    run(moreh.matmul, y, "output", dtype, a, b)
    turned = {"transpose_input": True, "transpose_other": True, "bias": values(1, 6)}
    run(moreh.matmul, y + values(1, 6), "output", dtype, a.mT, b.mT, **turned)
    outputs = "input_a_grad input_b_grad"
    run(moreh.matmul_backward, only(required, grads), outputs, dtype, grad, a, b, **flags)

    a, b = values(1, 1, 1, 35), values(1, 1, 1, 35, seed=1)
    y, grad, grads = derive(lambda a, b: a @ b.mT, a, b)
    run(moreh.dot, y, "output", dtype, a, b)
    run(moreh.matmul, y, "output", dtype, a, b)
    grads = only(required, grads)
    run(moreh.matmul_backward, grads, outputs, dtype, grad, a, b, **flags)
    run(moreh.dot_backward, grads, "input_grad other_grad", dtype, grad, a, b, needs_outputs=True)

    a, b = values(3, 5, 35), values(3, 35, 6)
    y, grad, grads = derive(torch.bmm, a, b)
    run(moreh.bmm, y, "output", dtype, a, b)
    run(
        moreh.bmm_backward,
        only(required, grads),
        "input_grad mat2_grad",
        dtype,
        grad,
        a,
        b,
        **flags,
    )


@pytest.mark.parametrize(
    "required", [(True, True, True), (False, False, True), (True, False, False)]
)
@pytest.mark.parametrize(
    ("rows", "weight", "bias"),
    [((2, 1, 3, 5), (6, 35), (1, 6)), ((2, 1, 5), (1, 1, 6, 35), (1, 1)), ((1,), (6, 35), (1, 6))],
)
def test_linear(dtype, required, rows, weight, bias):
    x, weight, bias = values(*rows, 35), values(*weight), values(*bias)
    y, grad, grads = derive(lambda x, w, b: x @ w.mT + b, x, weight, bias)
    run(moreh.linear, y, "output", dtype, x, weight, bias=bias)
    run(
        moreh.linear_backward,
        *(only(required, grads), "input_grad weight_grad bias_grad", dtype, grad, x, weight),
        bias=bias,
        are_required_outputs=required,
    )


@pytest.mark.parametrize(
    ("dim", "dropped"), [(0, 0), (-1, ()), ((2, 3), 2), (None, (0, 1, 2)), (1, 1)]
)
@pytest.mark.parametrize("keepdim", [False, True])
def test_reductions(dtype, dim, dropped, keepdim):
    x, how = values(2, 1, 3, 5, 35), {"dim": dim, "keepdim": keepdim}

    def reduced(function):
        return derive(
            lambda x: function(x, dim=dim, keepdim=True).squeeze(() if keepdim else dropped), x
        )

    y, grad, (expected,) = reduced(torch.sum)
    run(moreh.sum, y, "output", dtype, x, **how)
    run(moreh.mean, y / 7, "output", dtype, x, divisor=7, **how)
    run(moreh.sum_backward, expected, "input_grad", dtype, grad, input=x, **how)
    y, grad, (expected,) = reduced(torch.mean)
    run(moreh.mean, y, "output", dtype, x, **how)
    run(moreh.mean_backward, expected, "input_grad", dtype, grad, input_grad_shape=x.shape, **how)
    run(moreh.mean_backward, expected, "input_grad", dtype, grad, needs_outputs=True, **how)
    for p in (2, 2.5):
        y, grad, (expected,) = reduced(lambda x, p=p, **how: torch.linalg.vector_norm(x, p, **how))
        run(moreh.norm, y, "output", dtype, x, p, **how)
        run(moreh.norm_backward, expected, "input_grad", dtype, x, y, grad, p, **how)


@pytest.mark.parametrize("dim", [0, 4])
def test_cumsum(dtype, dim):
    x = values(2, 1, 3, 5, 35)
    y, grad, (expected,) = derive(lambda x: x.cumsum(dim), x)
    run(moreh.cumsum, y, "output", dtype, x, dim)
    run(moreh.cumsum_backward, expected, "input_grad", dtype, grad, dim)


@pytest.mark.parametrize("shape", [(35, 7), (3, 7, 5), (2, 7, 3, 35)])
@pytest.mark.parametrize("weight", [None, values(7).abs()], ids=["plain", "weighted"])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_nll_loss(dtype, shape, weight, reduction):
    x, target = values(*shape), integers(7, shape[0], *shape[2:])
    y, grad, (expected,) = derive(
        lambda x: torch.atleast_2d(
            F.nll_loss(x, target, weight, ignore_index=1, reduction=reduction)
        ),
        x,
    )
    how, divisor = {"weight_tensor": weight, "ignore_index": 1}, blank(values(1))
    run(
        lambda *args, **rest: moreh.nll_loss(*args, reduction, divisor_tensor=divisor, **rest),
        *(y, "output_tensor", dtype, x, target),
        **how,
    )
    common = expected, "input_grad_tensor", dtype, target, grad
    if reduction == "none":
        run(moreh.nll_loss_unreduced_backward, *common, needs_outputs=True, **how)
        return
    run(moreh.nll_loss_backward, *common, reduction == "mean", needs_outputs=True, **how)
    if reduction == "mean":
        counted = (torch.ones(7) if weight is None else weight)[target[target != 1]]
        check(divisor, counted.sum()[None])
        run(
            moreh.nll_loss_backward,
            *common,
            True,
            divisor_tensor=divisor,
            needs_outputs=True,
            **how,
        )


@pytest.mark.parametrize("amsgrad", [False, True])
@pytest.mark.parametrize(
    ("op", "optimizer"), [(moreh.adam, torch._fused_adam_), (moreh.adamw, torch._fused_adamw_)]
)
def test_adam(dtype, op, optimizer, amsgrad):
    param, grad, mean, square, most = (values(2, 5, 35, seed=it) for it in range(5))
    before = [param, mean, square.abs(), most.abs()]
    after = [it.clone() for it in before]
    how = {
        "lr": 0.1,
        "beta1": 0.8,
        "beta2": 0.9,
        "eps": 0.01,
        "weight_decay": 0.3,
        "amsgrad": amsgrad,
    }
    lists = [after[0]], [grad], [after[1]], [after[2]], after[3:] * amsgrad
    optimizer(*lists, [torch.tensor(3.0)], maximize=False, **how)
    after = only([True, True, True, amsgrad], after)
    outputs = "param_out exp_avg_out exp_avg_sq_out max_exp_avg_sq_out"
    how["step"] = 3
    run(op, after, outputs, dtype, param, grad, *before[1:3], max_exp_avg_sq_in=before[3], **how)
    state = put(before, dtype)
    outs = dict(zip(outputs.split(), state, strict=True))
    op(state[0], put(grad, dtype), *state[1:3], max_exp_avg_sq_in=state[3], **outs, **how)
    check(state[: 3 + amsgrad], after[: 3 + amsgrad])


@pytest.mark.parametrize("initialized", [False, True])
@pytest.mark.parametrize(
    ("momentum", "dampening", "decay", "nesterov"),
    [(0, 0, 0.3, False), (0.9, 0.2, 0, False), (0.9, 0, 0.3, True)],
)
def test_sgd(dtype, initialized, momentum, dampening, decay, nesterov):
    param, grad, buffer = (values(2, 5, 35, seed=it) for it in range(3))
    change = grad + decay * param
    moved = momentum * buffer + (1 - dampening) * change if initialized else change
    step = change + momentum * moved if nesterov else moved if momentum else change
    run(
        moreh.sgd,
        *([param - 0.1 * step, moved if momentum else None], "param_out momentum_buffer_out"),
        *(dtype, param, grad, buffer),
        lr=0.1,
        momentum=momentum,
        dampening=dampening,
        weight_decay=decay,
        nesterov=nesterov,
        momentum_initialized=initialized,
    )


@pytest.mark.parametrize(("limit", "p"), [(2, 2), (1000, 2), (2, 1)])
def test_clip_grad_norm(dtype, limit, p):
    grads = [values(2, 5, 35), values(3), values(1, 1, 2, 2, 3)]
    norm = torch.cat([it.flatten() for it in grads]).norm(p)
    tensors = put(grads, dtype)
    check(moreh.clip_grad_norm(tensors, limit, p), norm.reshape(1, 1), dtype)
    check(tensors, [it * min(1, limit / (norm + 1e-6)) for it in grads], dtype)
    with pytest.raises((ValueError, RuntimeError), match="norm of the gradients is nan"):
        moreh.clip_grad_norm([blank(grads[0])], limit, p, True)


def test_the_rest(dtype):
    x, rows, columns = values(2, 4, 5, 35), integers(4, 9), integers(5, 9, seed=1)
    run(moreh.abs, x.abs() ** 2.5, "output", dtype, x, 2.5)
    picked = x[:, rows, columns]
    run(moreh.getitem, picked[:, None], "output", dtype, x, [rows, columns], (1, 2))
    check(moreh.getitem(put(x, dtype, ROWS), put([rows, columns], layout=ROWS), [1, 2]), picked)
    run(moreh.getitem, x[..., rows], "output", dtype, x, [rows], (3,))
    numbers = torch.arange(-3, 70, 2)
    run(
        lambda **out: moreh.arange(-3, 70, 2, DEVICE, dtype=dtype, **out),
        numbers[None],
        "output",
        dtype,
    )
    check(moreh.arange(-3, 70, 2, DEVICE, untilize_out=True), numbers, ttnn.bfloat16)
    how = {"output_size": (5, 6), "kernel_size": (2, 2), "padding": (1, 0), "stride": (2, 1)}
    run(moreh.fold, F.fold(values(2, 12, 15), **how), "output", dtype, values(2, 12, 15), **how)
    filled = [
        ttnn.moreh_full(x.shape, 3, DEVICE, dtype=dtype),
        ttnn.moreh_full_like(put(x, dtype), 3),
    ]
    check(filled, [x * 0 + 3] * 2, dtype)


def test_each_output_has_its_memory_config_and_a_misfit_writes_nothing():
    x = values(2, 6, 5, 3)
    outputs = moreh.group_norm(put(x), 3, are_required_outputs=[True] * 3, mean_memory_config=L1)
    assert [it.memory_config() == L1 for it in outputs] == [False, True, False]
    out = put(x)
    with pytest.raises(ValueError, match="does not fit"):
        moreh.group_norm(put(x), 3, output=out, mean=blank(x))
    check(out, x)


def test_a_gpt2_block_trains_as_in_torch():
    batch, length, width, count, words = 2, 7, 36, 3, 11
    layers = {"qkv": (3 * width, width), "mix": (width, width), "up": (4 * width, width)}
    layers |= {"down": (width, 4 * width), "head": (words, width), "ln1": (width,), "ln2": (width,)}
    sources = {
        name: [values(*shape, seed=seed) / 8, values(1, shape[0], seed=seed + 10) / 8]
        for seed, (name, shape) in enumerate(layers.items())
    }
    table, ids = values(words, width), integers(words, batch, length)
    targets, scale = integers(words, batch * length, seed=1), (width // count) ** -0.5
    leaves = [
        it.requires_grad_() for it in [table, *(it for pair in sources.values() for it in pair)]
    ]

    def apply(name, x):
        weight, bias = sources[name]
        return (normed_by(x, weight) if weight.ndim == 1 else x @ weight.T) + bias

    def normed_by(x, weight):
        return F.layer_norm(x, [width], weight, eps=1e-6)

    x = table[ids]
    parts = [heads(it, count) for it in apply("qkv", apply("ln1", x)).chunk(3, -1)]
    attended = F.scaled_dot_product_attention(*parts, is_causal=True)
    x = x + apply("mix", attended.transpose(1, 2).flatten(2))
    x = x + apply("down", F.gelu(apply("up", apply("ln2", x))))
    expected_loss = F.cross_entropy(apply("head", x).flatten(0, 1), targets)
    expected_loss.backward()

    weights, saved, grads = {name: put(it) for name, it in sources.items()}, {}, {}

    def forward(name, x):
        weight, bias = weights[name]
        if len(weight.shape) == 2:
            saved[name] = [x]
            return moreh.linear(x, weight, bias=bias)
        mean, rstd = (ttnn.empty([batch, 1, length, 1], x.dtype, TILE, DEVICE) for _ in range(2))
        saved[name] = [x, mean, rstd]
        return moreh.layer_norm(x, 1, 1e-6, weight, bias, mean=mean, rstd=rstd)[0]

    def backward(name, grad):
        weight, bias = weights[name]
        into, first, second = map(ttnn.empty_like, [saved[name][0], weight, bias])
        grads[name] = [first, second]
        if len(weight.shape) == 2:
            outs = {"input_grad": into, "weight_grad": first, "bias_grad": second}
            return moreh.linear_backward(grad, *saved[name], weight, bias=bias, **outs)[0]
        outs = {"input_grad": into, "gamma_grad": first, "beta_grad": second}
        return moreh.layer_norm_backward(grad, *saved[name], 1, gamma=weight, **outs)[0]

    join = ttnn.experimental.nlp_concat_heads
    x = ttnn.reshape(ttnn.embedding(put(ids), put(table)), [batch, 1, length, width])
    q, k, v = ttnn.experimental.nlp_create_qkv_heads(
        forward("qkv", forward("ln1", x)), num_heads=count
    )
    causal = put(torch.ones(length, length).tril())
    shares = moreh.softmax(ttnn.where(causal, moreh.matmul(q, k) * scale, -1e9), 3)
    x = x + forward("mix", join(moreh.matmul(shares, v)))
    hidden = forward("up", forward("ln2", x))
    x = x + forward("down", ttnn.gelu(hidden))
    logs = moreh.logsoftmax(ttnn.reshape(forward("head", x), [-1, words]), 1)
    divisor = blank(values(1))
    loss = moreh.nll_loss(logs, put(targets), "mean", divisor_tensor=divisor)
    check(loss, expected_loss.reshape(1, 1))

    outs = {"input_grad_tensor": ttnn.empty_like(logs), "divisor_tensor": divisor}
    grad = moreh.nll_loss_backward(put(targets), ttnn.ones_like(loss), True, **outs)
    grad = ttnn.reshape(moreh.logsoftmax_backward(logs, grad, 1), [batch, 1, length, words])
    grad = backward("head", grad)
    grad = grad + backward("ln2", backward("up", ttnn.gelu_bw(backward("down", grad), hidden)[0]))
    split = ttnn.permute(
        ttnn.reshape(backward("mix", grad), [batch, length, count, -1]), (0, 2, 1, 3)
    )
    shares_grad, v_grad = moreh.matmul_backward(split, shares, v)
    scores_grad = moreh.softmax_backward(shares, shares_grad, 3) * scale
    q_grad, k_grad = moreh.matmul_backward(scores_grad, q, k)
    joined = ttnn.concat([join(it) for it in (q_grad, ttnn.transpose(k_grad, 2, 3), v_grad)], 3)
    grad = grad + backward("ln1", backward("qkv", joined))
    table_grad = ttnn.reshape(ttnn.embedding_bw(put(ids), put(table), grad), table.shape)
    found = [table_grad, *(it for name in layers for it in grads[name])]
    # Scaled, so that the absolute part of the tolerance is small beside every gradient.
    check([it * 100 for it in found], [it.grad * 100 for it in leaves], ttnn.float32)

    norm = torch.nn.utils.clip_grad_norm_(leaves, 0.1)
    check(moreh.clip_grad_norm(found, 0.1), norm.reshape(1, 1))
    parameters = [put(table), *(it for pair in weights.values() for it in pair)]
    for it, grad in zip(parameters, found, strict=True):
        state = ttnn.zeros_like(it), ttnn.zeros_like(it)
        moreh.adamw(it, grad, *state, lr=0.1, eps=1e-4, step=1, param_out=it)
    torch.optim.AdamW(leaves, lr=0.1, eps=1e-4).step()
    check(parameters, leaves)
