"""The `gpu` dialect."""

from ._gpu_enum_gen import *
from ._gpu_ops_gen import *
