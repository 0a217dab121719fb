"""The `math` dialect."""

from ._math_enum_gen import *
from ._math_ops_gen import *
