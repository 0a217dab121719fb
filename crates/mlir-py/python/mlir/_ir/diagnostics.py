"""Diagnostics, their handlers, and the exception that carries them."""

import sys
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from .descriptors import Enum

if TYPE_CHECKING:
    from .context import Context
    from .location import Location

# The severity's number, the location, the message and the notes.
RawDiagnostic: TypeAlias = "tuple[int, Location, str, Sequence[RawDiagnostic]]"


class DiagnosticSeverity(Enum):
    ERROR = 0
    WARNING = 1
    NOTE = 2
    REMARK = 3


class DiagnosticInfo:
    """A copy of a diagnostic, which can be kept."""

    __slots__ = ("location", "message", "notes", "severity")
    severity: DiagnosticSeverity
    location: "Location"
    message: str
    notes: "list[DiagnosticInfo]"

    def __init__(self, diag: "Diagnostic") -> None:
        self.severity, self.location, self.message = diag.severity, diag.location, diag.message
        self.notes = [DiagnosticInfo(note) for note in diag.notes]

    @classmethod
    def _of(cls, raw: RawDiagnostic) -> Self:
        info = cls.__new__(cls)
        severity, info.location, info.message, notes = raw
        info.severity = DiagnosticSeverity(severity)
        info.notes = [cls._of(note) for note in notes]
        return info

    def __str__(self) -> str:
        return self.message


class Diagnostic:
    """What a handler is given. It is valid until the handler returns; see `DiagnosticInfo`."""

    def __init__(self, info: DiagnosticInfo) -> None:
        self._info: DiagnosticInfo | None = info
        self._notes = tuple(Diagnostic(note) for note in info.notes)

    def _valid(self) -> DiagnosticInfo:
        if self._info is None:
            raise ValueError("Diagnostic is invalid (used outside of callback)")
        return self._info

    def _invalidate(self) -> None:
        self._info = None
        for note in self._notes:
            note._invalidate()

    @property
    def severity(self) -> DiagnosticSeverity:
        return self._valid().severity

    @property
    def location(self) -> "Location":
        return self._valid().location

    @property
    def message(self) -> str:
        return self._valid().message

    @property
    def notes(self) -> "tuple[Diagnostic, ...]":
        self._valid()
        return self._notes

    def __str__(self) -> str:
        return "<Invalid Diagnostic>" if self._info is None else self._info.message


class DiagnosticHandler:
    """An attached callback. Leaving a `with` block detaches it."""

    had_error = False

    def __init__(self, context: "Context", callback: Callable[[Diagnostic], object]) -> None:
        self._context = weakref.ref(context)
        self._callback = callback

    @property
    def attached(self) -> bool:
        context = self._context()
        return context is not None and self in context._handlers

    def detach(self) -> None:
        if (context := self._context()) is not None:
            context._handlers = tuple(other for other in context._handlers if other is not self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()

    def _handle(self, info: DiagnosticInfo) -> bool:
        diagnostic = Diagnostic(info)
        try:
            return bool(self._callback(diagnostic))
        except Exception as error:
            # What emitted the diagnostic has succeeded or failed on its own account.
            self.had_error = True
            print(f"MLIR Python Diagnostic handler raised exception: {error!r}", file=sys.stderr)
            return False
        finally:
            diagnostic._invalidate()


def deliver(handlers: Sequence[DiagnosticHandler], info: DiagnosticInfo) -> None:
    """Offer a diagnostic to the handlers. An error that none takes is printed."""
    taken = any(handler._handle(info) for handler in reversed(handlers))
    if not taken and info.severity is DiagnosticSeverity.ERROR:
        place = "" if str(info.location) == "loc(unknown)" else f"{info.location}: "
        print(f"{place}error: {info.message}", file=sys.stderr)


def _line(label: str, info: DiagnosticInfo) -> str:
    place = str(info.location).removeprefix("loc(").removesuffix(")")
    return f"{label}: {place}: " + info.message.replace("\n", "\n  ")


class MLIRError(Exception):
    """A failure in MLIR: a summary in `message`, and the details in `error_diagnostics`."""

    def __init__(self, message: str, error_diagnostics: Sequence[DiagnosticInfo]) -> None:
        super().__init__(message, error_diagnostics)
        self.message = message
        self.error_diagnostics = error_diagnostics

    def __str__(self) -> str:
        lines = [f"{self.message}:" if self.error_diagnostics else self.message]
        for diagnostic in self.error_diagnostics:
            lines.append(_line("error", diagnostic))
            lines += (_line(" note", note) for note in diagnostic.notes)
        return "\n".join(lines)

    def __reduce__(self) -> tuple[Any, ...]:
        # Locations cannot leave their process, so a worker's error travels as text.
        return type(self), (str(self), [])
