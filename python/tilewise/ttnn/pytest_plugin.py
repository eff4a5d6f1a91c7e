"""The fixtures that TT-NN's tests expect. A test suite's own take their place."""

import random
from typing import Any

import pytest

from .device import Device, open_device


@pytest.fixture
def device_params(request: pytest.FixtureRequest) -> Any:
    return getattr(request, "param", {})


@pytest.fixture
def device(device_params: dict[str, Any]) -> Device:
    return open_device(device_id=0)


@pytest.fixture
def reset_seeds() -> None:
    import numpy
    import torch

    for seed in (random.seed, numpy.random.seed, torch.manual_seed):
        seed(213919)
