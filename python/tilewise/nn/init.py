"""Fills parameters in place. The writes are not recorded."""

from .._native import Tensor, rand_like, randn_like


def constant_(tensor: Tensor, val: float) -> Tensor:
    tensor.detach().fill_(val)
    return tensor


def zeros_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 1)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    tensor.detach().copy_(randn_like(tensor).mul_(std).add_(mean))
    return tensor


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    tensor.detach().copy_(rand_like(tensor).mul_(b - a).add_(a))
    return tensor
