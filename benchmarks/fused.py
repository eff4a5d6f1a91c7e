"""Backward kernels, and chains under fusion."""

from collections.abc import Callable
from typing import Any

import tilewise as tw
import torch
import torch.nn.functional as F
from cases import Case
from compute import group_norm_inputs, make_job
from jobs import Builder, Job, as_torch, random_input
from timing import Work


def fused_job(
    formula: Callable[..., Any], inputs: list[tw.Tensor], layout: tw.Layout, work: Work
) -> Job:
    """PyTorch gets copies, because no work on memory that is shared with it can be put off."""
    job = make_job(formula, [x.clone() for x in inputs], layout, work)
    ours = [x.to(layout) if x.ndim > 1 else x for x in inputs]

    def run() -> list[tw.Tensor]:
        with tw.fusion():
            return [formula(tw, *ours)]

    job.ours = run
    return job


def chain(case: Case, dtype: tw.DType, layout: tw.Layout) -> Job:
    x, y = (random_input(case.shapes[0], dtype) for _ in range(2))
    return fused_job(
        lambda _, x, y: ((x * y + 1).relu() * 0.5) - x, [x, y], layout, Work(3 * x.nbytes, reads=2)
    )


def group_norm_silu(case: Case, dtype: tw.DType, layout: tw.Layout) -> Job:
    inputs, norm = group_norm_inputs(case, dtype)
    return fused_job(
        lambda m, *tensors: m.silu(norm(m, *tensors)), inputs, layout, Work(2 * inputs[0].nbytes)
    )


def group_norm_backward(case: Case, dtype: tw.DType, layout: tw.Layout) -> Job:
    """All three gradients, through each library's autodiff."""
    inputs, norm = group_norm_inputs(case, dtype)
    seed = random_input(inputs[0].shape, dtype)

    def backward(m: Any, grad: Any, tensors: list[Any]) -> Callable[[], Any]:
        *leaves, weights = tensors
        result = norm(m, *(leaf.requires_grad_() for leaf in leaves))
        weights = weights.movedim(-1, 1) if case.args.get("channels_last") else weights
        return lambda: grad(result, leaves, weights, retain_graph=True)

    theirs = [as_torch(x.clone()) for x in (*inputs, seed)]
    expected = backward(F, torch.autograd.grad, [x.float().clone() for x in theirs])()
    ours = backward(tw, tw.grad, [x.to(layout) if x.ndim > 1 else x for x in (*inputs, seed)])
    peer = backward(F, torch.autograd.grad, theirs)
    return Job(
        ours,
        peer,
        None,
        expected,
        Work(3 * seed.nbytes, reads=2),
        1e-3 if dtype.itemsize > 2 else 1e-2,
    )


FUSED: dict[str, Builder] = {
    "chain": chain,
    "group_norm_silu": group_norm_silu,
    "group_norm_backward": group_norm_backward,
}
