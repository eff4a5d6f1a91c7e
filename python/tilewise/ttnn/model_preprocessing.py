"""The parameters of a PyTorch model as a tree of TT-NN tensors. Nothing is cached on disk."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from ._configs import MathFidelity
from ._exchange.arrays import from_torch
from ._mappers import CppTensorToMesh
from ._op import lacking, op
from ._tensor import Tensor
from .device import Device
from .types import TILE_LAYOUT, DataType, Layout, bfloat16

__getattr__ = lacking("ttnn.model_preprocessing")


class _Attributes(dict[Any, Any]):
    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no {name!r} among {list(self)}")
        return self[name]

    __setattr__ = dict.__setitem__
    __delattr__ = dict.__delitem__


class ParameterDict(_Attributes):
    """Its entries are also its attributes."""


class ModuleArgs(_Attributes):
    """The settings of a layer, and the size of its input."""


class ParameterList(list[Any]):
    def __contains__(self, index: object) -> bool:
        return index in range(len(self))


def make_parameter_dict(dictionary: dict[Any, Any]) -> ParameterDict:
    nested = {key: make_parameter_dict(it) for key, it in dictionary.items() if type(it) is dict}
    return ParameterDict({**dictionary, **nested})


@op
def preprocess_linear_weight(
    weight: Any,
    *,
    dtype: DataType,
    layout: Layout = TILE_LAYOUT,
    weights_mesh_mapper: CppTensorToMesh | None = None,
) -> Any:
    return from_torch(weight.T, dtype, layout=layout, mesh_mapper=weights_mesh_mapper)


@op
def preprocess_linear_bias(
    bias: Any,
    *,
    dtype: DataType,
    layout: Layout = TILE_LAYOUT,
    weights_mesh_mapper: CppTensorToMesh | None = None,
) -> Any:
    return from_torch(bias.reshape(1, -1), dtype, layout=layout, mesh_mapper=weights_mesh_mapper)


@op
def preprocess_layernorm_parameter(
    parameter: Any, *, dtype: DataType, layout: Layout = TILE_LAYOUT
) -> Any:
    return preprocess_linear_bias(parameter, dtype=dtype, layout=layout)


@op
def preprocess_embedding_weight(weight: Any, *, dtype: DataType) -> Any:
    return from_torch(weight, dtype)


@op
def preprocess_model_parameters(
    *,
    initialize_model: Callable[[], Any],
    model_name: str | None = None,
    version: str | None = None,
    convert_to_ttnn: Callable[[Any, str], bool] | None = None,
    custom_preprocessor: Callable[..., dict[str, Any]] | None = None,
    device: Device | None = None,
    prefix: str | None = None,
) -> Any:
    """`custom_preprocessor(module, name)` may give a module's entries. Else linear weights become
    (in, out) tiles, their biases and the layer norms' rows of tiles, and embeddings row-major, all
    in bfloat16. Modules that `convert_to_ttnn` declines keep torch tensors."""
    converts = convert_to_ttnn or (lambda module, name: True)
    offered = {"ttnn_module_args": None, "convert_to_ttnn": converts}
    asked = inspect.signature(custom_preprocessor).parameters if custom_preprocessor else ()
    extras = {key: it for key, it in offered.items() if key in asked}

    def visit(module: Any, name: str) -> Any:
        children = {
            int(key) if key.isdigit() else key: (it, f"{name}.{key}".lstrip("."))
            for key, it in module.named_children()
        }
        if isinstance(module, torch.nn.ModuleList):
            return ParameterList(visit(*it) for it in children.values())
        if custom_preprocessor and (custom := custom_preprocessor(module, name, **extras)):
            return make_parameter_dict(custom)
        own = {
            key: _converted(module, key, it, converts(module, name))
            for key, it in module.named_parameters(recurse=False)
        }
        return ParameterDict(
            own | {key: found for key, it in children.items() if (found := visit(*it))}
        )

    return move_to_device(visit(initialize_model(), prefix or ""), device)


def _converted(module: Any, name: str, parameter: Any, to_ttnn: bool) -> Any:
    is_matrix = isinstance(module, torch.nn.Linear) and name == "weight"
    if not to_ttnn:
        return parameter.T.contiguous() if is_matrix else parameter
    if is_matrix:
        return preprocess_linear_weight(parameter, dtype=bfloat16)
    if isinstance(module, torch.nn.Linear | torch.nn.LayerNorm):
        return preprocess_linear_bias(parameter, dtype=bfloat16)
    return from_torch(parameter, bfloat16 if isinstance(module, torch.nn.Embedding) else None)


@op
def move_to_device(object: Any, device: Device | None) -> Any:
    if isinstance(object, ParameterDict):
        object.update({key: move_to_device(it, device) for key, it in object.items()})
    elif isinstance(object, ParameterList):
        object[:] = [move_to_device(it, device) for it in object]
    return object.to(device) if isinstance(object, Tensor) and device else object


_SETTINGS = {
    "Conv2d": "in_channels out_channels kernel_size stride padding dilation groups padding_mode",
    "MaxPool2d": "kernel_size stride padding dilation",
    "GroupNorm": "num_groups num_channels eps affine",
}


@op
def infer_ttnn_module_args(
    *, model: Any, run_model: Callable[[Any], Any] | None, device: Device | None
) -> Any:
    """Runs the model for a tree of the `ModuleArgs` of its convolutions, pools and group norms."""
    if run_model is None:
        return None
    tree = ParameterDict()
    names = {module: name for name, module in model.named_modules()}

    def note(module: Any, inputs: Any) -> None:
        node: Any = tree
        for key in filter(None, names[module].split(".")):
            parent, node = node, node.setdefault(key, ModuleArgs())
            if key.isdigit():
                parent[int(key)] = node
        for kind, settings in _SETTINGS.items():
            if isinstance(module, getattr(torch.nn, kind)):
                shape = inputs[0].shape
                node.update({name: getattr(module, name) for name in settings.split()})
                node.update(
                    batch_size=shape[0],
                    input_channels=shape[1],
                    input_height=shape[-2],
                    input_width=shape[-1],
                )
                node.update(
                    dtype=bfloat16,
                    weights_dtype=bfloat16,
                    math_fidelity=MathFidelity.HiFi4,
                    device=device,
                )

    hooks = [module.register_forward_pre_hook(note) for module in names]
    try:
        run_model(model)
    finally:
        for hook in hooks:
            hook.remove()
    return tree
