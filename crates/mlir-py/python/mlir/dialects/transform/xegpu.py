"""The `xegpu` extension of the transform dialect."""

from .._xegpu_transform_ops_gen import *
