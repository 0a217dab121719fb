"""The `nvvm` dialect."""

from ._nvvm_enum_gen import *
from ._nvvm_ops_gen import *
