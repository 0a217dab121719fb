"""The `smt` dialect."""

from ._smt_enum_gen import *
from ._smt_ops_gen import *
