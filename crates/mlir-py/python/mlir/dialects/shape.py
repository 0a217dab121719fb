"""The `shape` dialect."""

from ._shape_ops_gen import *
