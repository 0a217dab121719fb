"""Runs IR that you have lowered to the LLVM dialect, through ctypes. See also `mlir.jit`."""

import ctypes
import io
import os
from collections.abc import Sequence
from typing import Any

from . import _native, ir
from .runtime._checks import PackedCall, check_callback

__all__ = ["ExecutionEngine"]

_C_INTERFACE = "_mlir_ciface_"
_Prototype: Any = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class _PackedFunction(_Prototype):  # type: ignore[misc]
    """A ctypes function that keeps its engine alive, and raises if an assertion fails."""

    _flags_, _argtypes_, _restype_ = _Prototype._flags_, _Prototype._argtypes_, None
    engine: "ExecutionEngine"
    function: _native.Function

    def __call__(self, packed: Any) -> None:
        parameters, result = self.function.lowered_type()
        wanted = len(parameters) + (result is not None)
        if isinstance(packed, ctypes.Array) and len(packed) < wanted:
            raise TypeError(f"the function takes {wanted} pointers, but was given {len(packed)}")
        self.function.call_packed(ctypes.cast(packed, ctypes.c_void_p).value or 0)


class ExecutionEngine:
    """Machine code for a module. It needs neither the module nor its context afterwards.

    MLIR's runner utilities are built in. Buffers that a function returns are yours to free.
    """

    def __init__(
        self,
        module: ir.Module | ir.Operation | ir.OpView,
        opt_level: int = 2,
        shared_libs: Sequence[str | os.PathLike[str]] = (),
        enable_object_dump: bool = True,
        enable_pic: bool = False,
    ) -> None:
        if not isinstance(module, (ir.Module, ir.Operation, ir.OpView)):
            raise TypeError(f"expected a Module or Operation, got {type(module).__name__}")
        self._engine = _native.Engine(module.operation, opt_level, shared_libs, enable_pic)
        self._calls: dict[str, PackedCall] = {}
        self._callbacks: list[object] = []
        self._symbols: dict[str, int] = {}
        module.operation.write_bytecode(source := io.BytesIO())
        self._recipe = (source.getvalue(), opt_level, list(shared_libs), enable_pic)
        self._copy: _native.NativeEngine | None = None

    def invoke(self, name: str, *ctypes_args: Any) -> None:
        """Call a function that has `llvm.emit_c_interface`, with a pointer to each argument.

        A scalar result goes through one more pointer, at the end. A memref, or several results,
        go through a pointer to a pointer, at the start.
        """
        if name not in self._calls:
            inner = self._engine.function(name) if self._engine.has_function(name) else None
            self._calls[name] = PackedCall(name, self._function(name), inner)
        self._calls[name](self, ctypes_args)

    def lookup(self, name: str) -> Any:
        """The function as ctypes' `void (void **)`. What its pointers point to is not checked."""
        function = self._function(name)
        packed = _PackedFunction(function.packed_address)
        packed.engine, packed.function = self, function
        return packed

    def _function(self, name: str) -> _native.Function:
        return self._engine.function(_C_INTERFACE + name)

    def raw_lookup(self, func_name: str) -> int:
        """The address of a symbol's packed form, or 0 if it has none."""
        if not self._engine.has_function(func_name):
            return 0
        return self._engine.function(func_name).packed_address

    def register_runtime(self, name: str, ctypes_callback: Any) -> None:
        """Define a function declared with `llvm.emit_c_interface`, before the first call."""
        if not isinstance(ctypes_callback, ctypes._CFuncPtr):  # type: ignore[attr-defined]
            given = type(ctypes_callback).__name__
            raise TypeError(f"the callback for @{name} must be a ctypes function, not {given}")
        if declared := self._engine.external_type(_C_INTERFACE + name):
            check_callback(name, ctypes_callback, *declared)
        self.raw_register_runtime(_C_INTERFACE + name, ctypes_callback)

    def raw_register_runtime(self, name: str, callback: Any) -> None:
        """Define any symbol, by a ctypes function or pointer."""
        address = ctypes.cast(callback, ctypes.c_void_p).value
        if not address:
            raise ValueError(f"the address for {name} is null")
        self._engine.register(name, address)
        self._callbacks.append(callback)
        if self._copy is not None and name not in self._symbols:
            self._copy.register(name, address)
        self._symbols[name] = address

    def initialize(self) -> None:
        """Link the code and run its global constructors. The first call does this too."""
        self._engine.initialize()

    def dump_to_object_file(self, file_name: str | os.PathLike[str]) -> None:
        self._engine.write_object(file_name)

    @property
    def _CAPIPtr(self) -> object:
        if self._copy is None:
            self._copy = _native.NativeEngine(*self._recipe)
            for name, address in self._symbols.items():
                self._copy.register(name, address)
        return self._copy.capsule(self)

    @staticmethod
    def _CAPICreate(capsule: object, /) -> "ExecutionEngine":
        return _native.from_capsule("ExecutionEngine", capsule)

    def _testing_release(self) -> None:
        """Upstream's capsules need their first owner to let go. Ours share the object."""
