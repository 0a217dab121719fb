"""Things that are known by their name alone: dimensions, symbols and type variables."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Self, TypeVar

_T = TypeVar("_T")


class Expando(Generic[_T]):
    """Each attribute is the thing of that name."""

    def __init__(self, make: Callable[[str], _T]) -> None:
        self._make = make

    def __getattr__(self, name: str) -> _T:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._make(name)


@dataclass(frozen=True)
class Named:
    name: str

    @classmethod
    def create_expando(cls) -> Expando[Self]:
        return Expando(cls)
