"""Functions as modules, for a `Sequential`."""

from .. import _native
from .._native import Tensor
from ._module import Module


class Identity(Module):
    def forward(self, input: Tensor) -> Tensor:
        return input


class ReLU(Module):
    def forward(self, input: Tensor) -> Tensor:
        return input.relu()


class SiLU(Module):
    def forward(self, input: Tensor) -> Tensor:
        return _native.silu(input)


class Sigmoid(Module):
    def forward(self, input: Tensor) -> Tensor:
        return input.sigmoid()


class Tanh(Module):
    def forward(self, input: Tensor) -> Tensor:
        return input.tanh()


class GELU(Module):
    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, input: Tensor) -> Tensor:
        return _native.gelu(input, self.approximate)
