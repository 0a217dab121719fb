"""Memref descriptors as ctypes structures, for `mlir.execution_engine`."""

from .np_to_memref import *  # noqa: F403
from .np_to_memref import __all__ as __all__
