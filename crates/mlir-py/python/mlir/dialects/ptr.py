"""The `ptr` dialect."""

from ._ptr_enum_gen import *
from ._ptr_ops_gen import *
