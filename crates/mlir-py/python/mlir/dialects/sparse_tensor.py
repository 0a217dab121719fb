"""The `sparse_tensor` dialect."""

from ._sparse_tensor_enum_gen import *
from ._sparse_tensor_ops_gen import *
