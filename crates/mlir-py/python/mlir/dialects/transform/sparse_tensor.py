"""The `sparse_tensor` extension of the transform dialect."""

from .._sparse_tensor_transform_ops_gen import *
