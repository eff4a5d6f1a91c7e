"""Tensors of any rank, row-major or in 32x32 tiles, at the speed of memory."""

from . import _pickling, _picture
from . import cuda as cuda
from . import distributed as distributed
from . import nn as nn
from . import optim as optim
from ._arrays import asarray as asarray
from ._arrays import from_dlpack as from_dlpack
from ._arrays import tensor as tensor
from ._backends import backend as backend
from ._backends import backends as backends
from ._files import load as load
from ._files import load_metadata as load_metadata
from ._files import save as save
from ._native import *  # noqa: F403
from ._native import Device, DType
from ._native import __version__ as __version__
from ._scopes import enable_grad as enable_grad
from ._scopes import fusion as fusion
from ._scopes import no_grad as no_grad
from ._scopes import set_grad_enabled as set_grad_enabled
from .nn.utils import clip_grad_norm_ as clip_grad_norm_

device = Device
float32 = DType.float32
float64 = DType.float64
float16 = DType.float16
bfloat16 = DType.bfloat16
int8 = DType.int8
int16 = DType.int16
int32 = DType.int32
int64 = DType.int64
uint8 = DType.uint8
uint16 = DType.uint16
uint32 = DType.uint32
uint64 = DType.uint64
bool = DType.bool_
bfloat8_b = DType.bfloat8_b
bfloat4_b = DType.bfloat4_b

_pickling.register()
_picture.register()
