"""Compiles MLIR to machine code, and calls it with NumPy arrays.

>>> lib = mlir.jit.compile(source)
>>> c = lib.matmul(a, b)
"""

import ctypes
import os
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from . import _native, ir
from ._native import Kernel

__all__ = ["CompileError", "Kernel", "KernelError", "Library", "compile"]

_Path: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = _Path | bytes | bytearray | memoryview | ir.Module | ir.Operation | ir.OpView

# Pickles name `_load` and this number. Every later release must go on reading each format.
_FORMAT = 1
_LOADED_LIMIT = 64
_loaded: dict[str, "Library"] = {}
_loading = threading.RLock()


class KernelError(RuntimeError):
    """An assertion, a `checked` operation or an allocation failed in a running kernel."""


class CompileError(ir.MLIRError, RuntimeError):
    """The source does not parse, verify, lower or link."""


class Library:
    """Compiled functions, reached as `lib.name` or `lib["name"]`. Iterating gives their names."""

    def __init__(self, program: _native.Program, recipe: dict[str, Any]) -> None:
        self._program = program
        self._recipe = recipe
        self._kernels: dict[str, Kernel] = {}

    def __getitem__(self, name: str) -> Kernel:
        if name not in self._kernels:
            if name not in self:
                raise KeyError(f"there is no public function {name!r}; there are {list(self)}")
            pickled = (_load, (_FORMAT, self._recipe, name))
            self._kernels[name] = self._program.kernel(name, pickled)
        return self._kernels[name]

    def __getattr__(self, name: str) -> Kernel:
        try:
            kernel = vars(self)[name] = self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None
        return kernel

    def __iter__(self) -> Iterator[str]:
        return iter(self._program.kernel_names())

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self})

    def __repr__(self) -> str:
        return f"<mlir.jit.Library of {', '.join(self)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (_FORMAT, self._recipe, None)

    def explain(self) -> str:
        """What the optimizer did to each operation, or why it did nothing."""
        return self._program.explain()


def compile(
    source: Source,
    *,
    checked: bool = False,
    symbols: Mapping[str, Callable[..., Any]] | None = None,
    shared_libs: Iterable[_Path] = (),
    strict: bool = False,
    optimize: bool = True,
    max_vector_bits: int | None = None,
) -> Library:
    """Compile the public functions of `source` for this CPU. IR that is passed is not changed.

    Args:
        source: MLIR text, bytecode, the path of a file with either, a module or an operation.
        checked: Raise `KernelError` on an access out of bounds or an integer division by zero.
            Without it the source is trusted, as C is.
        symbols: What the functions that the source only declares stand for: Python callables,
            or ctypes function pointers.
        shared_libs: Libraries in which to look for other declared functions.
        strict: Keep the order and rounding of floating-point operations as written.
        optimize: Tile, vectorize and parallelize. Without it, MLIR's stock lowering runs.
        max_vector_bits: Use vectors of at most 128, 256 or 512 bits.
    """
    if isinstance(shared_libs, (str, bytes, os.PathLike)):
        raise TypeError("`shared_libs` is a list of paths, not one path")
    options = {
        "checked": checked,
        "symbols": dict(symbols or {}),
        "shared_libs": [_library_path(path) for path in shared_libs],
        "strict": strict,
        "optimize": optimize,
        "max_vector_bits": max_vector_bits,
    }
    program = _build(_native_source(source), options)
    return Library(program, {"id": uuid.uuid4().hex, "source": program.source(), **options})


def _library_path(path: _Path) -> str:
    """A bare name is the loader's to find; a relative path must survive a change of folder."""
    path = os.fspath(path)
    return os.path.abspath(path) if os.path.exists(path) else path


def _native_source(source: Source) -> Any:
    if isinstance(source, (ir.Module, ir.Operation, ir.OpView)):
        return source.operation
    if isinstance(source, (bytes, bytearray, memoryview)):
        return bytes(source)
    if isinstance(source, str) and not _names_a_file(source):
        return source.encode()
    if isinstance(source, (str, os.PathLike)):
        with open(source, "rb"):  # For Python's own error, if it cannot be read.
            return os.fsdecode(source)
    kinds = "text, a path, bytecode, a Module or an Operation"
    raise TypeError(f"the source must be {kinds}, not {type(source).__name__}")


def _names_a_file(text: str) -> bool:
    return "\n" not in text and (text.endswith((".mlir", ".mlirbc")) or os.path.isfile(text))


def _build(source: Any, options: Mapping[str, Any]) -> _native.Program:
    callbacks, addresses = {}, {}
    for name, symbol in options["symbols"].items():
        if isinstance(symbol, ctypes._CFuncPtr):  # type: ignore[attr-defined]
            addresses[name] = ctypes.cast(symbol, ctypes.c_void_p).value or 0
        elif callable(symbol):
            callbacks[name] = symbol
        else:
            raise TypeError(f"the symbol {name!r} must be callable, not {type(symbol).__name__}")
    return _native.Program(
        source,
        callbacks,
        addresses,
        options["shared_libs"],
        options["checked"],
        options["strict"],
        options["optimize"],
        options["max_vector_bits"],
    )


def _load(format: int, recipe: dict[str, Any], name: str | None) -> Library | Kernel:
    """Unpickle. A worker gets the same library with task after task, and compiles it once."""
    if format != _FORMAT:
        raise ValueError(f"this kernel was pickled in format {format}; upgrade mlir-py to read it")
    with _loading:
        library = _loaded.pop(recipe["id"], None)
        if library is None:
            library = Library(_build(recipe["source"], recipe), recipe)
        _loaded[recipe["id"]] = library
        if len(_loaded) > _LOADED_LIMIT:
            del _loaded[next(iter(_loaded))]
    return library if name is None else library[name]


def _unlock_in_child() -> None:
    global _loading
    _loading = threading.RLock()


os.register_at_fork(after_in_child=_unlock_in_child)
