"""The `emitc` dialect."""

from ._emitc_enum_gen import *
from ._emitc_ops_gen import *
