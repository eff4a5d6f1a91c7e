"""Gradients against PyTorch's and against finite differences."""

import types

import numpy as np
import tilewise as tw
import torch
from oracle import assert_close, make, normal, wide

# One function can be written for both libraries, since Tilewise's names are flat.
TORCH = types.SimpleNamespace(**{**vars(torch), **vars(torch.nn.functional)})
# PyTorch's own has a float32 slope, also for float64.
TORCH.hardsigmoid = lambda x: (x + 3).clamp(0, 6) / 6
TORCH.asarray = lambda values: torch.as_tensor(np.asarray(values))


def leaves(arrays, layout):
    return [make(array, layout).requires_grad_() for array in arrays]


def against_torch(function, arrays, layout=tw.ROW_MAJOR, ulps=64):
    """`function(library, *tensors)` has PyTorch's gradients for `arrays`, which have one dtype."""
    ours, theirs = leaves(arrays, layout), [wide(array).requires_grad_() for array in arrays]
    result, expected = function(tw, *ours), function(TORCH, *theirs)
    assert result.requires_grad
    weights = normal(result.shape, result.dtype, seed=99)
    result.backward(make(weights, layout))
    expected.backward(wide(weights))
    for leaf, oracle in zip(ours, theirs, strict=True):
        assert leaf.grad.layout == layout
        assert leaf.grad.is_contiguous()
        grad = oracle.grad.numpy()
        finite = np.abs(grad[np.isfinite(grad)])
        assert_close(leaf.grad, grad, leaf.dtype, ulps, finite.max(initial=0))


def against_differences(function, arrays, layout=tw.ROW_MAJOR):
    """The slope along a random direction of each float64 input is that of central differences."""
    inputs = leaves(arrays, layout)
    result = function(tw, *inputs)
    weights = normal(result.shape, tw.float64, seed=98)
    grads = tw.grad(result, inputs, make(weights, layout))
    for index, grad in enumerate(grads):
        direction = normal(grad.shape, tw.float64, seed=index + 50)

        def value(step, index=index, direction=direction):
            moved = [a + step * direction if i == index else a for i, a in enumerate(arrays)]
            return np.sum(function(tw, *(make(a, layout) for a in moved)).numpy() * weights)

        slope = (value(1e-6) - value(-1e-6)) / 2e-6
        terms = grad.numpy() * direction
        assert abs(terms.sum() - slope) <= 1e-6 * (1 + np.abs(terms).sum())
