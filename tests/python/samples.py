"""The sweep's recipes as small calls on ragged tiles, for the tests of values and gradients."""

import types

import numpy as np
import tilewise as tw
import torch
from gradcheck import TORCH
from oracle import normal, numpy_dtype, to_torch
from sweep_ops import RANDOM, RECIPES, Call, Input, as_list, overloads, pointwise, recipes
from sweep_trials import OURS, PYTORCH

SHAPE = (3, 18, 35)
EXACT_SLOPES = types.SimpleNamespace(**vars(TORCH), dense=PYTORCH.dense)


def broadcast(recipe):
    def changed(shape, dim):
        call = recipe(shape, dim)
        first, second, *rest = call.inputs
        first = Input((*shape[:-2], 1, shape[-1]), first.values)
        return Call(call.formula, [first, Input((shape[-2], 1), second.values), *rest])

    return changed


def elementwise_variants(name, recipe):
    """The op on broadcast inputs, and with other values for the numbers that have defaults."""
    count = len(recipe(SHAPE, 0).inputs)
    if count > 1:
        yield f"{name} broadcast", broadcast(recipe)
    options = {
        it.name: it.default / 2 + 0.125
        for it in overloads(name)[0].parameters.values()
        if it.annotation == "float" and it.default is not it.empty
    }
    if options:
        yield f"{name} options", pointwise(name, count, **options)


SAMPLES = recipes()
ELEMENTWISE = [name for name in SAMPLES if name not in RECIPES]
SAMPLES |= dict(it for name in ELEMENTWISE for it in elementwise_variants(name, SAMPLES[name]))


def draw(wanted, dtype, seed):
    rng = np.random.default_rng(seed)
    if isinstance(wanted.values, int):
        return rng.integers(0, wanted.values, wanted.shape)
    if wanted.values == "mask":
        return rng.random(wanted.shape) < 0.5
    values = normal(wanted.shape, tw.float64, seed, deviation=1 if dtype.is_floating_point else 3)
    inside = {"any": values, "positive": abs(values) + 1, "unit": np.tanh(values) * 0.9}
    return np.asarray(inside[wanted.values]).astype(numpy_dtype(dtype))


def arrays_of(call, dtype):
    return [draw(wanted, dtype, seed) for seed, wanted in enumerate(call.inputs)]


def results(call, library, tensors):
    return as_list(call.formula(library, *tensors))


def pytorch_takes(call, dtype):
    try:
        results(call, PYTORCH, [to_torch(array) for array in arrays_of(call, dtype)])
    except RuntimeError:
        return False
    return True


def gradient_case(call):
    """A function of the float inputs alone, and those inputs."""
    arrays = arrays_of(call, tw.float64)
    is_float = [array.dtype.kind == "f" for array in arrays]

    def function(t, *floats):
        given = iter(floats)
        tensors = [
            next(given) if on else t.asarray(a) for a, on in zip(arrays, is_float, strict=True)
        ]
        return results(call, OURS if t is tw else EXACT_SLOPES, tensors)[0]

    return function, [it for it, on in zip(call.inputs, is_float, strict=True) if on]


def pytorch_differentiates(function, inputs):
    leaves = [torch.from_numpy(draw(it, tw.float64, 0)).requires_grad_() for it in inputs]
    try:
        function(TORCH, *leaves).sum().backward()
    except RuntimeError:
        return False
    return True


def gradient_cases():
    cases = {
        name: gradient_case(it(SHAPE, 1)) for name, it in SAMPLES.items() if name not in RANDOM
    }
    return {name: case for name, case in cases.items() if pytorch_differentiates(*case)}
