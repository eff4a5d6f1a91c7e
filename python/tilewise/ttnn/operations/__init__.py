"""Families of ops that TT-NN also names by their folder."""

from .._op import lacking
from . import moreh as moreh

__getattr__ = lacking("ttnn.operations")
