"""The `quant` dialect."""

from ._quant_ops_gen import *
