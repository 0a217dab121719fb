"""Locations, and the two other things that a `with` block makes the default."""

import contextlib
import os
import sys
import types
from collections.abc import Iterator, Sequence
from typing import Any, Self

from .. import _native
from .._native import Block, Uniqued, _OperationBase, make
from .attributes import Attribute
from .context import Context
from .descriptors import native_constructor, static_property


class Location(Uniqued):
    """Where IR came from. Inside `with location:`, it is the default of every `loc` argument."""

    __slots__ = ()

    current: "static_property[Location | None]" = static_property(_native.current_location)

    def __enter__(self) -> Self:
        _native.enter(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _native.leave(self)

    def __repr__(self) -> str:
        return str(self)

    @staticmethod
    def _CAPICreate(capsule: object, /) -> "Location":
        return _native.from_capsule("Location", capsule)

    unknown = native_constructor(_native.unknown_location)

    file = native_constructor(_native.file_location)

    @staticmethod
    def name(
        name: str, childLoc: "Location | None" = None, context: Context | None = None
    ) -> "Location":
        return make("name_location", context, name, childLoc)

    @staticmethod
    def callsite(
        callee: "Location", frames: Sequence["Location"], context: Context | None = None
    ) -> "Location":
        """`callee`, called from `frames`, the innermost first."""
        if not frames:
            raise ValueError("No caller frames provided")
        caller = frames[-1]
        for frame in (*reversed(frames[:-1]), callee):
            caller = make("call_site_location", context or callee.context, frame, caller)
        return caller

    @staticmethod
    def fused(
        locations: Sequence["Location"],
        metadata: Attribute | None = None,
        context: Context | None = None,
    ) -> "Location":
        return make("fused_location", context, locations, metadata)

    @staticmethod
    def from_attr(attribute: Attribute, context: Context | None = None) -> "Location":
        parts = attribute._parts() if isinstance(attribute, Attribute) else ()
        if not (parts and isinstance(parts[0], Location)):
            raise ValueError(f"{attribute!r} is not a location")
        return parts[0]

    @property
    def attr(self) -> Attribute:
        return make("location_attribute", self.context, self)

    def emit_error(self, message: str) -> None:
        _native.emit_error(self, message)

    def is_a_file(self) -> bool:
        return bool(self._parts()[0] == "file")

    def is_a_name(self) -> bool:
        return bool(self._parts()[0] == "name")

    def is_a_callsite(self) -> bool:
        return bool(self._parts()[0] == "callsite")

    def is_a_fused(self) -> bool:
        return bool(self._parts()[0] == "fused")

    def _field(self, kind: str, index: int) -> Any:
        found, *parts = self._parts()
        if found != kind:
            raise ValueError(f"{self} is not a {kind} location")
        return parts[index]

    @property
    def filename(self) -> str:
        return self._field("file", 0)

    @property
    def start_line(self) -> int:
        return self._field("file", 1)

    @property
    def start_col(self) -> int:
        return self._field("file", 2)

    @property
    def end_line(self) -> int:
        return self._field("file", 3)

    @property
    def end_col(self) -> int:
        return self._field("file", 4)

    @property
    def name_str(self) -> str:
        return self._field("name", 0)

    @property
    def child_loc(self) -> "Location":
        return self._field("name", 1)

    @property
    def callee(self) -> "Location":
        return self._field("callsite", 0)

    @property
    def caller(self) -> "Location":
        return self._field("callsite", 1)

    @property
    def locations(self) -> list["Location"]:
        return self._field("fused", 0) if self.is_a_fused() else []


def _current_insertion_point() -> "InsertionPoint":
    if (point := _native.current_insertion_point()) is None:
        raise ValueError("No current InsertionPoint")
    return point


class InsertionPoint(_native.BaseInsertionPoint):
    """The end of a block, or the place before an op. Inside `with point:`, new ops go there."""

    __slots__ = ()

    current = static_property(_current_insertion_point)

    @staticmethod
    def at_block_begin(block: Block) -> "InsertionPoint":
        return InsertionPoint(next(iter(block), block))

    @staticmethod
    def at_block_terminator(block: Block) -> "InsertionPoint":
        if (terminator := block._terminator) is None:
            raise ValueError("Block has no terminator")
        return InsertionPoint(terminator)

    @staticmethod
    def after(operation: _OperationBase) -> "InsertionPoint":
        following = operation._next
        return InsertionPoint(operation.operation.block if following is None else following)


class Tracebacks:
    """Makes the locations of new ops from the Python stack, while it is enabled."""

    enabled = False
    frame_limit = 10
    excluded = [os.path.dirname(os.path.dirname(__file__)) + os.sep]
    included: list[str] = []

    @classmethod
    def enable(cls, enabled: bool) -> None:
        cls.enabled = enabled
        _native.set_location_source(cls._here if enabled else None)

    @classmethod
    def _here(cls) -> Location:
        frames: list[Location] = []
        frame: types.FrameType | None = sys._getframe(1)
        while frame is not None and len(frames) < cls.frame_limit:
            path = frame.f_code.co_filename
            if path.startswith(tuple(cls.included)) or not path.startswith(tuple(cls.excluded)):
                frames.append(Location.name(frame.f_code.co_qualname, _position(frame)))
            frame = frame.f_back
        if len(frames) > 1:
            return Location.callsite(frames[0], frames[1:])
        return frames[0] if frames else Location.unknown()


def _position(frame: types.FrameType) -> Location:
    # There is one position for each two bytes of bytecode.
    positions = list(frame.f_code.co_positions())[max(frame.f_lasti, 0) // 2]
    line, end_line, column, end_column = (number or 0 for number in positions)
    return Location.file(frame.f_code.co_filename, line, column, end_line, end_column)


@contextlib.contextmanager
def loc_tracebacks(*, max_depth: int | None = None) -> Iterator[None]:
    """Give each op made inside, without a `loc`, the Python call stack as its location."""
    enabled, limit = Tracebacks.enabled, Tracebacks.frame_limit
    Tracebacks.frame_limit = limit if max_depth is None else max_depth
    Tracebacks.enable(True)
    try:
        yield
    finally:
        Tracebacks.frame_limit = limit
        Tracebacks.enable(enabled)
