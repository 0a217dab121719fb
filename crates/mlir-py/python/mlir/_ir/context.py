"""Contexts, and the dialects that they know."""

import os
import sys
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from .. import _native
from .._native import DialectRegistry
from . import registry
from .descriptors import static_property
from .diagnostics import DiagnosticHandler, DiagnosticInfo, MLIRError, RawDiagnostic, deliver

_shared_registry: DialectRegistry | None = None
_load_on_create: list[str] = []
# By the address of the C API's handle, which is how a capsule finds its context.
live_contexts: "weakref.WeakValueDictionary[int, Context]" = weakref.WeakValueDictionary()
os.register_at_fork(after_in_child=_native.after_fork)


def get_dialect_registry() -> DialectRegistry:
    """The registry that every later context adds to the dialects built in."""
    global _shared_registry
    if _shared_registry is None:
        _shared_registry = DialectRegistry()
    return _shared_registry


def append_load_on_create_dialect(dialect: str) -> None:
    _load_on_create.append(dialect)


def get_load_on_create_dialects() -> list[str]:
    return _load_on_create


class ThreadPool:
    """Stands for the one pool that all contexts share."""

    def get_max_concurrency(self) -> int:
        affinity = getattr(os, "sched_getaffinity", None)
        return len(affinity(0)) if affinity else os.cpu_count() or 1


@dataclass(frozen=True, slots=True, repr=False)
class DialectDescriptor:
    namespace: str

    def __repr__(self) -> str:
        return f"<DialectDescriptor {self.namespace}>"


class Dialect:
    """The base of the class that each module of `mlir.dialects` registers."""

    def __init__(self, descriptor: DialectDescriptor) -> None:
        self._descriptor = descriptor

    @property
    def descriptor(self) -> DialectDescriptor:
        return self._descriptor

    def __repr__(self) -> str:
        cls = type(self)
        return f"<Dialect {self.descriptor.namespace} (class {cls.__module__}.{cls.__name__})>"


class Dialects:
    """A context's dialects, by key or attribute."""

    def __init__(self, context: "Context") -> None:
        self._context = context

    def __getitem__(self, name: str, /) -> Any:
        try:
            descriptor = self._context.get_dialect_descriptor(name)
        except ValueError as error:
            raise IndexError(str(error)) from None
        return (registry.dialect_class(name) or Dialect)(descriptor)

    def __getattr__(self, name: str, /) -> Any:
        try:
            return self[name]
        except IndexError as error:
            raise AttributeError(str(error)) from None


class Context(_native.BaseContext):
    """Owns IR. Inside `with context:`, it is the default of every `context` argument.

    Dialects load when they are first needed. Threads may share a context, and take turns in it.
    """

    #: Whether errors go to the diagnostic handlers, instead of into the `MLIRError`.
    emit_error_diagnostics = False
    _handlers: Sequence[DiagnosticHandler] = ()
    #: What describes the dialects written in Python. MLIR holds their functions only weakly.
    _definitions: tuple[object, ...] = ()

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        context = super().__new__(cls)
        live_contexts[context._address] = context
        return context

    def __init__(
        self,
        load_on_create_dialects: Iterable[str] | None = None,
        thread_pool: ThreadPool | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if _shared_registry is not None:
            self.append_dialect_registry(_shared_registry)
        wanted = _load_on_create if load_on_create_dialects is None else load_on_create_dialects
        for name in wanted:
            self.get_dialect_descriptor(name)

    current: "static_property[Context | None]" = static_property(_native.current_context)

    @property
    def dialects(self) -> Dialects:
        return Dialects(self)

    d = dialects

    def get_dialect_descriptor(self, dialect_name: str) -> DialectDescriptor:
        if not self._load_dialect(dialect_name):
            raise ValueError(f"Dialect '{dialect_name}' not found")
        return DialectDescriptor(dialect_name)

    def set_thread_pool(self, pool: ThreadPool, /) -> None:
        self.enable_multithreading(True)

    def attach_diagnostic_handler(self, callback: Callable[[Any], object]) -> DiagnosticHandler:
        """Call `callback` with each diagnostic that no exception carries, once MLIR has returned.

        The newest handler goes first. A true result keeps the diagnostic from the older ones.
        """
        handler = DiagnosticHandler(self, callback)
        self._handlers = (*self._handlers, handler)
        return handler

    def _report(self, diagnostics: Sequence[RawDiagnostic]) -> None:
        """The native module calls this with the diagnostics that no error carries."""
        for raw in diagnostics:
            deliver(self._handlers, DiagnosticInfo._of(raw))

    def _failure(self, message: str, diagnostics: Sequence[RawDiagnostic]) -> MLIRError:
        """The native module calls this to make its exception."""
        if self.emit_error_diagnostics:
            self._report(diagnostics)
            diagnostics = ()
        return MLIRError(message, [DiagnosticInfo._of(raw) for raw in diagnostics])


def live_objects() -> list[Any]:
    """The contexts, modules and operations that Python still holds."""
    contexts = list(live_contexts.values())
    return [item for context in contexts for item in (context, *context._live_objects())]


def print_leaks() -> None:
    """Print `live_objects` to standard error, one a line."""
    for item in live_objects():
        print(_describe(item), file=sys.stderr)


def _describe(item: Any) -> str:
    if isinstance(item, _native.BaseContext):
        return f"Context at {id(item):#x}"
    try:
        return f"{type(item).__name__} {item.operation.name} at {item.operation.location}"
    except (RuntimeError, ValueError):
        return f"{type(item).__name__} (invalidated)"
