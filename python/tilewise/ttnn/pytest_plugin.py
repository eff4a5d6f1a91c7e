"""The fixtures that TT-NN's tests expect. A test suite's own take their place."""

import random
from typing import Any

import pytest

from ._mesh_types import MeshShape
from .device import Device, open_device, open_mesh_device


@pytest.fixture
def device_params(request: pytest.FixtureRequest) -> Any:
    return getattr(request, "param", {})


@pytest.fixture
def device(device_params: dict[str, Any]) -> Device:
    return open_device(device_id=0)


@pytest.fixture
def mesh_device(request: pytest.FixtureRequest, device_params: dict[str, Any]) -> Device:
    """Its parameter is a shape, or a number of devices in a row."""
    given = getattr(request, "param", None)
    return open_mesh_device(MeshShape(1, given) if isinstance(given, int) else given)


@pytest.fixture
def reset_seeds() -> None:
    import numpy
    import torch

    for seed in (random.seed, numpy.random.seed, torch.manual_seed):
        seed(213919)
