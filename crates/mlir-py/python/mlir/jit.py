"""Compiles MLIR to machine code, and calls it with NumPy arrays.

>>> program = mlir.jit.compile(source)
>>> c = program.matmul(a, b)
"""

import ctypes
import functools
import operator
import os
import pickle
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self, TypeAlias, final

# A call needs NumPy, and cannot report a Ctrl-C that comes while it is being imported.
import numpy  # noqa: F401

from . import _frontend, _globals, _native, _pickling, ir
from ._native import Kernel
from ._settings import Settings

__all__ = ["CompileError", "Kernel", "KernelError", "Program", "compile"]

_Path: TypeAlias = str | os.PathLike[str]
_Ir: TypeAlias = ir.Module | ir.Operation | ir.OpView
_Source: TypeAlias = _Path | bytes | bytearray | memoryview | _Ir

_RECENT_COUNT, _RECENT_BYTES = 64, 64 << 20
# Unpickled programs by their id: those that are alive, and those that are kept alive, oldest first.
_loaded: "weakref.WeakValueDictionary[str, _Compiled]" = weakref.WeakValueDictionary()
_recent: dict[str, "Program"] = {}
_loading = threading.RLock()


class KernelError(RuntimeError):
    """An assertion, a `checked` operation or an allocation failed in a running kernel."""


class CompileError(ir.MLIRError, RuntimeError):
    """The source does not parse, verify, lower or link."""


class _Compiled(_native.BaseProgram):
    """What a program and its kernels share. It holds neither, so there is no cycle to collect."""

    settings: Settings
    symbols: tuple[Any, ...]
    #: The length of the source that it was unpickled from.
    pickled_size: int
    _global_written_by: dict[str, str | None]

    def __new__(cls, source: bytes | _Ir, settings: Settings, symbols: tuple[Any, ...]) -> Self:
        callables, addresses = {}, {}
        for name, symbol in zip(settings.symbols, symbols, strict=True):
            if isinstance(symbol, ctypes._CFuncPtr):  # type: ignore[attr-defined]
                addresses[name] = ctypes.cast(symbol, ctypes.c_void_p).value or 0, symbol
            elif callable(symbol):
                callables[name] = symbol
            else:
                given = type(symbol).__name__
                raise TypeError(f"the symbol {name!r} must be callable, not {given}")
        native = source if isinstance(source, bytes) else source.operation
        self = super().__new__(cls, native, settings, callables, addresses)
        self.settings, self.symbols, self._global_written_by = settings, symbols, {}
        return self

    @functools.cached_property
    def shared_source(self) -> bytes:
        """One object, so that a pickle of several kernels holds it once."""
        return self.source()

    def changed_global(self) -> str | None:
        """The name of a global that may no longer hold its first value."""
        if new := self.called_kernels() - self._global_written_by.keys():
            source, found = self.shared_source, dict[str, str | None].fromkeys(new)
            # Bytecode too spells out the names of its ops.
            if b"global" in source or "global".encode("utf-16-le")[:-1] in source:
                module = _parse(source)
                found = {kernel: _globals.written_by(module, kernel) for kernel in new}
            self._global_written_by |= found
        return next(filter(None, list(self._global_written_by.values())), None)

    def reduce(self, kernel: str | None) -> tuple[Any, ...]:
        """`__reduce__` of the program, or of one of its kernels."""
        if name := self.changed_global():
            raise pickle.PicklingError(
                f"a kernel that writes the global @{name} has run, and a copy of the program would "
                "lose that value; pickle it before the first call, or pass the state as an argument"
            )
        pickled = _pickling.Pickled(self.settings, self.shared_source, self.symbols, kernel)
        return _load, _pickling.encode(pickled)


@final
class Program:
    """What `compile` returns. Its kernels are `program.name`, or `program["name"]` for any name.

    Iterating gives their names.
    """

    _compiled: _Compiled
    _kernels: dict[str, Kernel]

    def __init__(self) -> None:
        raise TypeError("a Program is made by mlir.jit.compile")

    @classmethod
    def _of(cls, compiled: _Compiled) -> Self:
        program = cls.__new__(cls)
        program._compiled, program._kernels = compiled, {}
        return program

    def __getitem__(self, name: str) -> Kernel:
        if name not in self._kernels:
            if name not in self:
                raise KeyError(f"there is no public function {name!r}; there are {list(self)}")
            self._kernels[name] = self._compiled.kernel(name)
        return self._kernels[name]

    def __getattr__(self, name: str) -> Kernel:
        try:
            kernel = vars(self)[name] = self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None
        return kernel

    def __iter__(self) -> Iterator[str]:
        return iter(self._compiled.kernel_names())

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self})

    def __repr__(self) -> str:
        return f"<mlir.jit.Program of {', '.join(self)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._compiled.reduce(None)

    def explain(self) -> str:
        """What the optimizer did to each operation, or why it did nothing."""
        return self._compiled.explain()


def compile(
    source: _Source,
    *,
    checked: bool = True,
    symbols: Mapping[str, Callable[..., Any]] | None = None,
    shared_libs: Iterable[_Path] = (),
    strict: bool = False,
    optimize: bool = True,
    max_vector_bits: int | None = None,
    schedule: str | None = None,
    pipeline: str | None = None,
    dialects: Iterable[Any] = (),
    passes: _frontend.Passes = (),
) -> Program:
    """Compile the public functions of `source` for this CPU. IR that is passed is not changed.

    Args:
        source: MLIR text, bytecode, the path of a file with either, a module or an operation.
        checked: Raise `KernelError` on an access out of bounds, an integer division by zero or a
            stack that would overflow. With `False` the source is trusted, as C is.
        symbols: What the functions that the source only declares stand for: Python callables,
            or ctypes function pointers.
        shared_libs: Libraries in which to look for other declared functions.
        strict: Keep the order and rounding of floating-point operations as written.
        optimize: Tile, vectorize and parallelize. Without it, MLIR's stock lowering runs.
        max_vector_bits: Use vectors of at most 128, 256 or 512 bits.
        schedule: The text of a transform-dialect module with `@__transform_main`, to apply first.
        pipeline: The text of a pass pipeline, to run after that and before the optimizer.
        dialects: The classes of your own dialects that the source uses.
        passes: Functions `run(op, pass_)` that lower those, as a list or as a dict by name. They
            run before all else, in order, apart from those that `pipeline` names and so places.
    """
    if isinstance(shared_libs, (str, bytes, os.PathLike)):
        raise TypeError("`shared_libs` is a list of paths, not one path")
    symbols = dict(symbols or {})
    contents, name = _read(source)
    dialects, named_passes = list(dialects), _frontend.by_name(passes)
    if dialects or named_passes:
        try:
            contents, pipeline = _frontend.lower(contents, name, dialects, named_passes, pipeline)
        except ir.MLIRError as error:
            raise CompileError(error.message, error.error_diagnostics) from None
    settings = Settings(
        checked=bool(checked),
        strict=bool(strict),
        optimize=bool(optimize),
        max_vector_bits=None if max_vector_bits is None else operator.index(max_vector_bits),
        schedule=schedule,
        pipeline=pipeline,
        shared_libs=[_library_path(path) for path in shared_libs],
        symbols=list(symbols),
        id=uuid.uuid4().hex,
        source_name=name,
        unregistered_dialects=(
            not isinstance(contents, bytes) and contents.context.allow_unregistered_dialects
        ),
    )
    compiled = _Compiled(contents, settings, tuple(symbols.values()))
    if not compiled.kernel_names():
        what = "the source" if name == "-" else name
        raise CompileError(f"{what} is empty, or has no public function", [])
    return Program._of(compiled)


def _library_path(path: _Path) -> str:
    """A bare name is the loader's to find; a relative path must survive a change of folder."""
    path = os.fsdecode(path)
    return os.path.abspath(path) if os.path.exists(path) else path


def _read(source: _Source) -> tuple[bytes | _Ir, str]:
    """The source itself, and its file's name."""
    if isinstance(source, _Ir):
        return source, "-"
    if isinstance(source, (bytes, bytearray, memoryview)):
        return bytes(source), "-"
    if isinstance(source, str) and not _names_a_file(source):
        return source.encode(), "-"
    if isinstance(source, (str, os.PathLike)):
        with open(source, "rb") as file:
            return file.read(), os.fsencode(source).decode(errors="replace")
    kinds = "text, a path, bytecode, a Module or an Operation"
    raise TypeError(f"the source must be {kinds}, not {type(source).__name__}")


def _names_a_file(text: str) -> bool:
    return "\n" not in text and (text.endswith((".mlir", ".mlirbc")) or os.path.isfile(text))


def _load(*state: Any) -> Program | Kernel:
    """Pickles name this. A worker gets one program with task after task, and compiles it once."""
    pickled = _pickling.decode(state)
    key = pickled.settings.id
    with _loading:
        compiled, program = _loaded.get(key), _recent.pop(key, None)
        # A callback that was pickled by value may have changed since the last task.
        if compiled is None or any(map(operator.is_not, compiled.symbols, pickled.symbols)):
            compiled, program = _recompile(pickled), None
        _loaded[key] = compiled
        _recent[key] = program = program or Program._of(compiled)
        _forget_old_programs()
    return program if pickled.kernel is None else program[pickled.kernel]


def _forget_old_programs() -> None:
    """Size is no reason to drop the last two, which tasks may alternate, or to lose a global."""
    total = 0
    for age, (key, program) in enumerate(reversed(list(_recent.items()))):
        total += program._compiled.pickled_size
        too_large = age >= 2 and total > _RECENT_BYTES and not program._compiled.changed_global()
        if too_large or age >= _RECENT_COUNT:
            total -= _recent.pop(key)._compiled.pickled_size


def _parse(source: bytes) -> ir.Module:
    context = ir.Context()
    context.allow_unregistered_dialects = True
    return ir.Module.parse(source, context)


def _recompile(pickled: _pickling.Pickled) -> _Compiled:
    source = _parse(pickled.source) if pickled.settings.unregistered_dialects else pickled.source
    compiled = _Compiled(source, pickled.settings, pickled.symbols)
    compiled.pickled_size = len(pickled.source)
    return compiled


def _unlock_in_child() -> None:
    global _loading
    _loading = threading.RLock()


os.register_at_fork(after_in_child=_unlock_in_child)
