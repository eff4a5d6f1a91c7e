"""Modules, with the names, arguments and state of PyTorch's."""

from .._native import Parameter as Parameter
from . import init as init
from . import utils as utils
from ._activations import GELU as GELU
from ._activations import Identity as Identity
from ._activations import ReLU as ReLU
from ._activations import Sigmoid as Sigmoid
from ._activations import SiLU as SiLU
from ._activations import Tanh as Tanh
from ._containers import ModuleDict as ModuleDict
from ._containers import ModuleList as ModuleList
from ._containers import Sequential as Sequential
from ._layers import Dropout as Dropout
from ._layers import Embedding as Embedding
from ._layers import GroupNorm as GroupNorm
from ._layers import LayerNorm as LayerNorm
from ._layers import Linear as Linear
from ._layers import MultiheadAttention as MultiheadAttention
from ._module import Module as Module
