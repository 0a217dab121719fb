"""The `acc` dialect."""

from ._acc_ops_gen import *
