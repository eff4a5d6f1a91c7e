"""What is done to all gradients of a model."""

from collections.abc import Iterable

from .._native import Tensor, _clip_grad_norm


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scales the gradients so that their norm, as one vector, is at most `max_norm`.

    Returns the norm that they had.
    """
    tensors = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    return _clip_grad_norm(tensors, max_norm, float(norm_type), error_if_nonfinite)
