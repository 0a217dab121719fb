"""The `ub` dialect."""

from ._ub_ops_gen import *
