"""The `x86vector` dialect."""

from ._x86vector_ops_gen import *
