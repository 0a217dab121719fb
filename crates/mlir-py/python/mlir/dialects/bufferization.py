"""The `bufferization` dialect."""

from ._bufferization_enum_gen import *
from ._bufferization_ops_gen import *
