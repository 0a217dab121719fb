"""Small stand-ins for what upstream's native classes get from their binding library."""

import enum
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar, cast

from .._native import remembered

T = TypeVar("T")
P = ParamSpec("P")


class static_property(Generic[T]):
    def __init__(self, read: Callable[[], T]) -> None:
        self._read = read
        self.__doc__ = read.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        return self._read()


def native_property(read: Callable[[Any], T]) -> T:
    """A property that a native function reads, with no Python frame."""
    return property(remembered(read))  # type: ignore[return-value]


def native_constructor(make: Callable[P, T]) -> "staticmethod[P, T]":
    """A built-in function is static as it is, and is found sooner than a `staticmethod`."""
    return cast("staticmethod[P, T]", remembered(make))


class Enum(enum.Enum):
    def __repr__(self) -> str:
        return str(self)
