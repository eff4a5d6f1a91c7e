"""Arithmetic. PyTorch works row-major, and is given its output where its op takes one."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tilewise as tw
import torch
import torch.nn.functional as F
from cases import Case
from jobs import Builder, Job, as_torch, random_input
from timing import Work

# Takes the library, then the inputs.
Formula = Callable[..., Any]


def make_job(
    formula: Formula,
    inputs: Sequence[tw.Tensor],
    layout: tw.Layout,
    work: Work,
    into: Callable[..., Any] | None = None,
    peer_dtype: tw.DType | None = None,
) -> Job:
    """The result is checked against PyTorch's in float32. Vectors stay row-major."""
    ours = [x.to(layout) if x.ndim > 1 else x for x in inputs]
    theirs = [as_torch(x.to(dtype=peer_dtype)) for x in inputs]
    expected = formula(F, *(x.float() if x.is_floating_point() else x for x in theirs))
    peer = functools.partial(formula, F, *theirs)
    if into is not None:
        dtype = peer_dtype or inputs[-1].dtype
        peer = functools.partial(into, *theirs, out=as_torch(tw.zeros(expected.shape, dtype=dtype)))
    tolerance = 1e-4 if inputs[-1].dtype.itemsize > 2 else 1e-2
    return Job(lambda: [formula(tw, *ours)], peer, None, [expected], work, tolerance)


def pointwise(case: Case, dtype: tw.DType, layout: tw.Layout) -> Job:
    x = random_input(case.shapes[0], dtype)
    into = (
        getattr(torch.ops.aten, case.op).out
        if case.op in ("gelu", "silu")
        else getattr(torch, case.op)
    )
    functions = {tw: getattr(tw, case.op), F: getattr(F, case.op, into)}
    return make_job(lambda m, x: functions[m](x), [x], layout, Work(2 * x.nbytes), into)


def add(case: Case, dtype: tw.DType, layout: tw.Layout) -> Job:
    x, y = (random_input(case.shapes[0], dtype) for _ in range(2))
    return make_job(lambda _, x, y: x + y, [x, y], layout, Work(3 * x.nbytes, reads=2), torch.add)


def along_dim(case: Case, dtype: tw.DType, layout: tw.Layout) -> Job:
    x, dim = random_input(case.shapes[0], dtype), case.args.get("dim", -1)
    work = Work(x.nbytes, writes=0) if case.op == "sum" else Work(2 * x.nbytes)
    into = functools.partial(getattr(torch, case.op), dim=dim)
    return make_job(lambda _, x: getattr(x, case.op)(dim), [x], layout, work, into)


def layer_norm(case: Case, dtype: tw.DType, layout: tw.Layout) -> Job:
    shape = case.args.get("normalized_shape", case.shapes[0][-1:])
    inputs = [random_input(each, dtype) for each in (case.shapes[0], shape, shape)]
    return make_job(
        lambda m, x, w, b: m.layer_norm(x, shape, w, b), inputs, layout, Work(2 * inputs[0].nbytes)
    )


def group_norm_inputs(case: Case, dtype: tw.DType) -> tuple[list[tw.Tensor], Formula]:
    shape, groups = case.shapes[0], case.args.get("groups", 1)
    last = case.args.get("channels_last", False)
    stored = (shape[0], *shape[2:], shape[1]) if last else shape
    inputs = [random_input(each, dtype) for each in (stored, shape[1:2], shape[1:2])]

    def formula(m: Any, x: Any, weight: Any, bias: Any) -> Any:
        return m.group_norm(x.movedim(-1, 1) if last else x, groups, weight, bias)

    return inputs, formula


def group_norm(case: Case, dtype: tw.DType, layout: tw.Layout) -> Job:
    inputs, formula = group_norm_inputs(case, dtype)
    return make_job(formula, inputs, layout, Work(2 * inputs[0].nbytes))


def lookup(case: Case, dtype: tw.DType, layout: tw.Layout) -> Job:
    """An embedding has the shapes of the tokens and the table."""
    table, dim = random_input(case.shapes[-1], dtype), case.args.get("dim", 0)
    count = case.shapes[0] if case.op == "embedding" else table.shape[dim]
    index = tw.asarray(np.random.default_rng(0).integers(0, table.shape[dim], count))
    work = Work(2 * table.nbytes // table.shape[dim] * index.numel())
    if case.op == "embedding":
        return make_job(
            lambda m, index, table: m.embedding(index, table), [index, table], layout, work
        )

    def into(index: torch.Tensor, table: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
        return torch.index_select(table, dim, index, out=out)

    return make_job(
        lambda _, index, table: table.index_select(dim, index), [index, table], layout, work, into
    )


def product(case: Case, dtype: tw.DType, layout: tw.Layout) -> Job:
    """`transposed` says which operands are stored transposed. PyTorch gets the dtype that it is
    faster in."""
    flips = case.args.get("transposed", [0, 0])
    shapes = [
        (*s[:-2], s[-1], s[-2]) if flip else s for s, flip in zip(case.shapes, flips, strict=True)
    ]
    if case.op == "linear":
        shapes, flips = list(case.shapes), [0, not flips[1]]
    inputs = [random_input(shape, dtype) for shape in shapes]

    def operands(*stored: Any) -> list[Any]:
        return [x.mT if flip else x for x, flip in zip(stored, flips, strict=True)]

    a, b = operands(*inputs)
    outputs = math.prod(np.broadcast_shapes(a.shape[:-2], b.shape[:-2])) * a.shape[-2] * b.shape[-1]
    work = Work(
        a.nbytes + b.nbytes + outputs * dtype.itemsize, writes=0, flops=2 * outputs * a.shape[-1]
    )

    def formula(m: Any, x: Any, y: Any) -> Any:
        return (tw if m is tw else torch).matmul(*operands(x, y))

    has_kernel = tw.default_device() != "cpu" or (
        dtype is tw.bfloat16 and torch.cpu.get_capabilities().get("avx512_bf16")
    )
    return make_job(
        formula,
        inputs,
        layout,
        work,
        lambda x, y, out: torch.matmul(*operands(x, y), out=out),
        dtype if has_kernel else tw.float32,
    )


def attention(case: Case, dtype: tw.DType, layout: tw.Layout) -> Job:
    causal = case.args.get("causal", False)
    inputs = [random_input(case.shapes[0], dtype) for _ in range(3)]
    flops = (2 if causal else 4) * inputs[0].numel() * inputs[0].shape[-2]

    def formula(m: Any, *tensors: Any) -> Any:
        return m.scaled_dot_product_attention(*tensors, is_causal=causal)

    return make_job(formula, inputs, layout, Work(4 * inputs[0].nbytes, flops=flops))


COMPUTE: dict[str, Builder] = {
    **dict.fromkeys(["gelu", "exp", "tanh", "silu"], pointwise),
    **dict.fromkeys(["sum", "cumsum", "softmax"], along_dim),
    **dict.fromkeys(["embedding", "index_select"], lookup),
    **dict.fromkeys(["matmul", "linear"], product),
    "add": add,
    "layer_norm": layer_norm,
    "group_norm": group_norm,
    "attention": attention,
}
