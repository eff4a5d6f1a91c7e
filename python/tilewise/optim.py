"""Optimizers, with PyTorch's arithmetic and defaults.

A step is one pass over each parameter. One of 16 bits has a float32 master copy, so that small
steps add up.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from ._arrays import as_tensors
from ._native import Tensor, _Algorithm, _Optimizer, _Settings

Params = Iterable[Tensor] | Iterable[dict[str, Any]]

# PyTorch's, which would change the result if they were ignored as other keys are.
_UNSUPPORTED = ("amsgrad", "maximize")


class Optimizer:
    """`param_groups` has a dict of settings for each group, which may be changed between steps."""

    def __init__(self, algorithm: _Algorithm, params: Params, **defaults: Any) -> None:
        if isinstance(params, Tensor | set):
            raise TypeError(f"params must be a sequence, not a {type(params).__name__}")
        given: list[Any] = list(params)
        if not given:
            raise ValueError(f"{type(self).__name__}: there are no parameters")
        self._core = _Optimizer(algorithm)
        self.defaults = defaults
        self.param_groups: list[dict[str, Any]] = []
        self._members: list[list[Tensor]] = []
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds `param_group["params"]`, with its other entries in the place of the defaults."""
        params = param_group["params"]
        group = {**self.defaults, **param_group}
        group["params"] = [params] if isinstance(params, Tensor) else list(params)
        for parameter in group["params"]:
            if not isinstance(parameter, Tensor):
                raise TypeError(f"a parameter must be a tensor, not a {type(parameter).__name__}")
        self._core.add_group(group["params"], self._settings_of(group))
        self.param_groups.append(group)
        self._members.append(list(group["params"]))

    def step(self) -> None:
        """Updates each parameter that has a gradient."""
        self._synchronized().step()

    def zero_grad(self, set_to_none: bool = True) -> None:
        self._core.zero_grad(set_to_none)

    def state_dict(self) -> dict[str, Tensor]:
        """All that the next step depends on, as tensors that `tilewise.save` takes."""
        return self._synchronized().state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self._core.load_state_dict(as_tensors("load_state_dict", state_dict))
        for group, settings in zip(self.param_groups, self._core.settings, strict=True):
            for name in self.defaults:
                value = getattr(settings, name)
                group[name] = tuple(value) if name == "betas" else value

    def _settings_of(self, group: dict[str, Any]) -> _Settings:
        for name in _UNSUPPORTED:
            if group.get(name):
                raise ValueError(f"{type(self).__name__}: {name} is not supported")
        settings = _Settings()
        for name in self.defaults:
            setattr(settings, name, group[name])
        return settings

    def _synchronized(self) -> _Optimizer:
        listed = [list(map(id, group["params"])) for group in self.param_groups]
        if listed != [list(map(id, members)) for members in self._members]:
            raise ValueError("param_groups: only settings may change; use add_param_group")
        self._core.settings = [self._settings_of(group) for group in self.param_groups]
        return self._core


class SGD(Optimizer):
    """Gradient descent, with optional momentum."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(
            _Algorithm.sgd,
            params,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
        )


class Adam(Optimizer):
    """Adam, whose weight decay is added to the gradient."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(
            _Algorithm.adam, params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay
        )


class AdamW(Optimizer):
    """Adam, whose weight decay shrinks the weights themselves."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(
            _Algorithm.adamw, params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay
        )
