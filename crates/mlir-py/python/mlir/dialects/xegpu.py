"""The `xegpu` dialect."""

from ._xegpu_enum_gen import *
from ._xegpu_ops_gen import *
