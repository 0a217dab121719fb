"""Compiles MLIR to machine code, and calls it with NumPy arrays.

>>> program = mlir.jit.compile(source)
>>> c = program.matmul(a, b)
"""

import ctypes
import operator
import os
import pickle
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self, TypeAlias, final

# A call needs NumPy, and cannot report a Ctrl-C that comes while it is being imported.
import numpy  # noqa: F401

from . import _frontend, _native, _pickling, ir
from ._models import from_jax as _jax
from ._models import from_onnx as _onnx
from ._models.iree import ConversionError
from ._models.model import Interface, Model
from ._native import Kernel, KernelProfile, Profile
from ._settings import Settings

__all__ = [
    "CompileError",
    "Kernel",
    "KernelError",
    "KernelProfile",
    "Model",
    "Profile",
    "Program",
    "compile",
    "from_jax",
    "from_onnx",
    "load",
    "write_library",
]

_Path: TypeAlias = str | os.PathLike[str]
_Ir: TypeAlias = ir.Module | ir.Operation | ir.OpView
_Symbols: TypeAlias = Mapping[str, Callable[..., Any]]
_Source: TypeAlias = _Path | bytes | bytearray | memoryview | _Ir

_RECENT_COUNT, _RECENT_BYTES = 64, 64 << 20
# Unpickled programs by their id and their checksum: those that are alive, and those that are kept
# alive, oldest first, each with the size of its pickle.
_loaded: "weakref.WeakValueDictionary[object, _Compiled]" = weakref.WeakValueDictionary()
_recent: dict[object, tuple["Program", int]] = {}
_loading = threading.RLock()


class KernelError(RuntimeError):
    """An assertion, a `checked` operation or an allocation failed in a running kernel."""


class CompileError(ir.MLIRError, RuntimeError):
    """The source does not parse, verify, lower or link."""


class _Compiled(_native.BaseProgram):
    """What a program and its kernels share. It holds neither, so there is no cycle to collect."""

    symbols: dict[str, Callable[..., Any]]
    #: Set by pickling. It tells apart two compilations of one source, with globals of their own.
    id: str
    #: What it was last pickled as, so that a pickle of several kernels holds one object.
    _saved = b""

    def __new__(
        cls,
        source: bytes | _Ir | str,
        is_saved: bool,
        settings: Settings,
        symbols: _Symbols | None,
    ) -> Self:
        symbols, callables, addresses = dict(symbols or {}), {}, {}
        for name, symbol in symbols.items():
            if isinstance(symbol, ctypes._CFuncPtr):  # type: ignore[attr-defined]
                addresses[name] = ctypes.cast(symbol, ctypes.c_void_p).value or 0, symbol
            elif callable(symbol):
                callables[name] = symbol
            else:
                given = type(symbol).__name__
                raise TypeError(f"the symbol {name!r} must be callable, not {given}")
        native = source if isinstance(source, (bytes, str)) else source.operation
        self = super().__new__(cls, native, is_saved, settings, callables, addresses)
        self.symbols = symbols
        return self

    def reduce(self, kernel: str | None) -> tuple[Any, ...]:
        """`__reduce__` of the program, or of one of its kernels."""
        try:
            saved = self.to_bytes()
        except TypeError as error:
            raise pickle.PicklingError(*error.args) from None
        if saved != self._saved:
            self._saved = saved
        id_ = vars(self).setdefault("id", os.urandom(16).hex())
        return _load, (_pickling.FORMAT, id_, self._saved, tuple(self.symbols.items()), kernel)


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

    @property
    def save(self) -> Callable[..., Any]:
        """`save(path)` writes a file for `mlir.jit.load`. A kernel of this name hides it."""
        return self["save"] if "save" in self else self._compiled.save

    @property
    def timings(self) -> Callable[..., Any]:
        """`timings()` says how long each stage took. A kernel of this name hides it."""
        return self["timings"] if "timings" in self else self._compiled.timings


def compile(
    source: _Source,
    *,
    checked: bool = True,
    symbols: _Symbols | None = None,
    shared_libs: Iterable[_Path] = (),
    strict: bool = False,
    optimize: bool = True,
    max_vector_bits: int | None = None,
    schedule: str | None = None,
    pipeline: str | None = None,
    dialects: Iterable[Any] = (),
    passes: _frontend.Passes = (),
    cache: bool = True,
    profile: bool = False,
    donate: Mapping[str, Mapping[int, int]] | None = None,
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
        cache: Keep the machine code on disk, so that no later process compiles it again.
        profile: Put a timer around each group of loops, for `kernel.profile(*args)`.
        donate: For a function's name, the positions of tensor arguments that it may update in
            place, each with that of the result that it then holds: `{"step": {2: 0}}`.
    """
    contents, name, pipeline = _read_and_lower(source, dialects, passes, pipeline)
    settings = Settings(
        checked=bool(checked),
        strict=bool(strict),
        optimize=bool(optimize),
        max_vector_bits=None if max_vector_bits is None else operator.index(max_vector_bits),
        schedule=schedule,
        pipeline=pipeline,
        shared_libs=_library_paths(shared_libs),
        cache=bool(cache),
        profile=bool(profile),
        donations=_donations(donate or {}),
        source_name=name,
    )
    compiled = _Compiled(contents, False, settings, symbols)
    if not compiled.kernel_names():
        what = "the source" if name == "-" else name
        raise CompileError(f"{what} is empty, or has no public function", [])
    return Program._of(compiled)


def load(
    path: _Path,
    *,
    symbols: _Symbols | None = None,
    shared_libs: Iterable[_Path] = (),
    cache: bool = True,
    profile: bool = False,
) -> Program:
    """Read a program that `program.save(path)` wrote. Like a pickle, the file must be trusted.

    The options are those of `compile`. A program from another release or another kind of processor
    is compiled again. A damaged file raises `OSError`.
    """
    settings = Settings(
        shared_libs=_library_paths(shared_libs), cache=bool(cache), profile=bool(profile)
    )
    with open(path, "rb") as file:
        return Program._of(_Compiled(file.read(), True, settings, symbols))


def from_onnx(
    path: _Path,
    *,
    sizes: Mapping[str, int] | None = None,
    donate: Mapping[str, str] | None = None,
    **options: Any,
) -> Model:
    """Compile the ONNX model in a file. It needs the extra `mlir-py[onnx]`.

    Args:
        path: The model's file. Weights in other files must lie beside it.
        sizes: Numbers for the sizes that the model names, as in `{"batch_size": 1}`. The others
            may change from call to call.
        donate: The names of inputs that the model may update in place, each with that of the
            output that it then holds.
        options: Those of `compile`.
    """
    name = os.fsdecode(path)
    return _compile_model(name, lambda: _onnx.convert(path, sizes or {}, donate or {}), options)


def from_jax(
    function: Callable[..., Any],
    /,
    *examples: Any,
    donate: Iterable[str | int] = (),
    **options: Any,
) -> Model:
    """Compile a JAX function for inputs like `examples`. It needs the extra `mlir-py[jax]`.

    Args:
        function: Anything that `jax.jit` takes. The arrays that it closes over become constants.
        examples: One for each input: an array, a `jax.ShapeDtypeStruct`, or a pytree of them.
        donate: The names or positions of inputs that the function may update in place.
        options: Those of `compile`.
    """
    name = getattr(function, "__name__", "the function")
    return _compile_model(name, lambda: _jax.convert(function, examples, donate), options)


def _compile_model(
    name: str, convert: Callable[[], tuple[bytes, Interface]], options: dict[str, Any]
) -> Model:
    try:
        source, interface = convert()
    except ConversionError as error:
        raise CompileError(f"cannot import {name}: {error}", []) from None
    donate = {"main": interface.donated}
    return Model._of(compile(source, donate=donate, **options)["main"], interface)


def _donations(donate: Mapping[str, Mapping[int, int]]) -> tuple[tuple[str, int, int], ...]:
    try:
        triples = tuple(
            (function, operator.index(argument), operator.index(result))
            for function, pairs in donate.items()
            for argument, result in pairs.items()
        )
    except (AttributeError, TypeError):
        raise TypeError("`donate` has the form {function: {argument: result}}") from None
    if any(min(positions) < 0 for _, *positions in triples):
        raise ValueError("the positions in `donate` cannot be negative")
    return triples


def write_library(
    source: _Source,
    path: _Path,
    *,
    target: str | None = None,
    cpu: str | None = None,
    shared_libs: Iterable[_Path] = (),
    pipeline: str | None = None,
    dialects: Iterable[Any] = (),
    passes: _frontend.Passes = (),
    donate: Mapping[str, Mapping[int, int]] | None = None,
    **options: Any,
) -> None:
    """Write the public functions of `source` as a C library, and a header `NAME.h` beside it.

    The other options are those of `compile`, apart from `symbols`.

    Args:
        path: The library, named `libNAME.so` or `libNAME.a`.
        target: `"x86_64-linux-gnu"` or `"aarch64-linux-gnu"`, in place of this machine.
        cpu: The oldest processor that must run it, such as `"x86-64-v3"` or `"neoverse-n1"`.
    """
    contents, name, pipeline = _read_and_lower(source, dialects, passes, pipeline)
    libraries = _library_paths(shared_libs)
    options["donations"] = _donations(donate or {})
    settings = Settings(shared_libs=libraries, pipeline=pipeline, source_name=name, **options)
    native = contents if isinstance(contents, (bytes, str)) else contents.operation
    _native.BaseProgram.write_library(native, path, settings, target, cpu)


def _read_and_lower(
    source: _Source, dialects: Iterable[Any], passes: _frontend.Passes, pipeline: str | None
) -> tuple[bytes | _Ir | str, str, str | None]:
    """The source after the user's own passes, its file's name, and what is left of `pipeline`."""
    dialects, named_passes = list(dialects), _frontend.by_name(passes)
    contents, name = _read(source, may_stream=not (dialects or named_passes))
    if (dialects or named_passes) and not isinstance(contents, str):
        try:
            contents, pipeline = _frontend.lower(contents, name, dialects, named_passes, pipeline)
        except ir.MLIRError as error:
            raise CompileError(error.message, error.error_diagnostics) from None
    return contents, name, pipeline


def _library_paths(paths: Iterable[_Path]) -> list[str]:
    """A bare name is the loader's to find; a relative path must survive a change of folder."""
    if isinstance(paths, (str, bytes, os.PathLike)):
        raise TypeError("`shared_libs` is a list of paths, not one path")
    names = map(os.fsdecode, paths)
    return [os.path.abspath(name) if os.path.exists(name) else name for name in names]


def _read(source: _Source, may_stream: bool) -> tuple[bytes | _Ir | str, str]:
    """The source itself or its path, and its file's name."""
    if isinstance(source, str) and not _names_a_file(source):
        return source.encode(), "-"
    if isinstance(source, (bytes, bytearray, memoryview)):
        return bytes(source), "-"
    if isinstance(source, _Ir):
        return source, "-"
    if isinstance(source, (str, os.PathLike)):
        name = os.fsencode(source).decode(errors="replace")
        # The compiler decodes a model's weights as it reads, so their text is never in memory.
        if may_stream and os.path.isfile(source) and os.access(source, os.R_OK):
            return os.fsdecode(source), name
        with open(source, "rb") as file:
            return file.read(), name
    kinds = "text, a path, bytecode, a Module or an Operation"
    raise TypeError(f"the source must be {kinds}, not {type(source).__name__}")


def _names_a_file(text: str) -> bool:
    return "\n" not in text and (text.endswith((".mlir", ".mlirbc")) or os.path.isfile(text))


def _load(*state: Any) -> Program | Kernel:
    """Pickles name this. A worker gets one program with task after task, and loads it once."""
    pickled = _pickling.decode(state)
    key = pickled.id, hash(pickled.contents)
    with _loading:
        compiled, program = _loaded.get(key), _recent.pop(key, (None,))[0]
        # A callback that was pickled by value may have changed since the last task.
        if compiled is None or any(
            compiled.symbols.get(name) is not symbol for name, symbol in pickled.symbols.items()
        ):
            compiled, program = _restore(pickled), None
        _loaded[key], program = compiled, program or Program._of(compiled)
        _recent[key] = program, len(pickled.contents)
        _forget_old_programs()
    return program if pickled.kernel is None else program[pickled.kernel]


def _forget_old_programs() -> None:
    """Size is no reason to drop the last two, which tasks may alternate, or to lose a variable."""
    total = 0
    for age, (key, (program, size)) in enumerate(reversed(list(_recent.items()))):
        too_large = age >= 2 and total + size > _RECENT_BYTES
        if age >= _RECENT_COUNT or (too_large and not program._compiled.has_variables()):
            del _recent[key]
        else:
            total += size


def _restore(pickled: _pickling.Pickled) -> _Compiled:
    is_saved, settings = pickled.settings is None, pickled.settings or Settings()
    try:
        compiled = _Compiled(pickled.source(), is_saved, settings, pickled.symbols)
    except OSError as error:
        raise pickle.UnpicklingError(*error.args) from None
    compiled.id = pickled.id
    return compiled


def _unlock_in_child() -> None:
    global _loading
    _loading = threading.RLock()


os.register_at_fork(after_in_child=_unlock_in_child)
