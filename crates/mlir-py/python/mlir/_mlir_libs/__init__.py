"""Upstream's private entry points, which generated dialect modules and some programs import."""

import os

from .. import _native
from .._ir.context import (
    append_load_on_create_dialect,
    get_dialect_registry,
    get_load_on_create_dialects,
)

__all__ = [
    "append_load_on_create_dialect",
    "get_dialect_registry",
    "get_include_dirs",
    "get_lib_dirs",
    "get_load_on_create_dialects",
]


def get_lib_dirs() -> list[str]:
    """The folder of the library that exports the C API."""
    return [os.path.dirname(_native.__file__)]


def get_include_dirs() -> list[str]:
    """The package has no headers: these are those of the LLVM that `MLIR_SYS_220_PREFIX` names."""
    prefix = os.environ.get("MLIR_SYS_220_PREFIX")
    return [os.path.join(prefix, "include")] if prefix else []
