"""The `x86vector` extension of the transform dialect."""

from .._x86vector_transform_ops_gen import *
