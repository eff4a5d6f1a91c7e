"""What the sample calls of `hardshrink` and `softshrink` do not reach: the bound itself."""

import numpy as np
import pytest
import tilewise as tw
import torch
from oracle import FLOATS, assert_close, make, numpy_dtype, to_torch

both = pytest.mark.parametrize("name", ["hardshrink", "softshrink"])


@both
@pytest.mark.parametrize("dtype", FLOATS)
def test_the_bound_is_rounded_as_the_input_is(name, dtype):
    array = np.array([0.3, -0.3, 0.31, -0.5, np.nan]).astype(numpy_dtype(dtype))
    x, oracle = make(array).requires_grad_(), to_torch(array).requires_grad_()
    found, expected = getattr(tw, name)(x, 0.3), getattr(torch.nn.functional, name)(oracle, 0.3)
    found.sum().backward()
    expected.sum().backward()
    assert_close(found.detach(), expected.detach().double(), dtype)
    assert x.grad.tolist() == oracle.grad.tolist() == [0, 0, 1, 1, 0]


@both
def test_integers_are_refused(name):
    with pytest.raises(TypeError, match=name):
        getattr(tw, name)(tw.arange(3))


@pytest.mark.parametrize("lambd", [-1, np.nan, np.inf, 1e6])
def test_softshrink_refuses_a_bound_out_of_range(lambd):
    with pytest.raises(ValueError, match="lambd must be from 0 to the largest float16"):
        tw.softshrink(tw.ones(3, dtype=tw.float16), lambd)
