"""The `rocdl` dialect."""

from ._rocdl_ops_gen import *
