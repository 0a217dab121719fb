"""The `tosa` dialect."""

from ._tosa_enum_gen import *
from ._tosa_ops_gen import *
