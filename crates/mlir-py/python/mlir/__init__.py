"""MLIR for Python. Start with `mlir.ir` to build IR, or `mlir.jit` to run it."""

from . import ir as ir

__all__ = ["get_c_api_path", "ir"]


def get_c_api_path() -> str:
    """The shared library whose MLIR C API understands this package's capsules."""
    from . import _native

    return _native.__file__
