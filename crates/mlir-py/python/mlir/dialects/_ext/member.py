"""What the classes of ops, types and attributes share."""

from collections.abc import Callable
from typing import Any, ClassVar

from .fields import Declared, declared_fields


class Member:
    """A class that may belong to a dialect. Without a name, it is a base that lends its fields."""

    __slots__ = ()
    _dialect: ClassVar[Any] = None
    _fields: ClassVar[list[Declared]] = []
    _settings: ClassVar[list[tuple[str, Any]]] = []
    _name: ClassVar[str]

    @classmethod
    def _declare(
        cls, name: str | None, dialect: Any, settings: list[tuple[str, Any]]
    ) -> str | None:
        """Read the class's fields, and give its full name if it has one."""
        cls._dialect = dialect or cls._dialect
        cls._fields = declared_fields(cls)
        cls._settings = [*cls._settings, *(pair for pair in settings if pair[1] is not None)]
        if name is None:
            return None
        if cls._dialect is None:
            raise TypeError(f"{cls.__name__} needs a base from a dialect, or `dialect=`")
        cls._name = name
        return f"{cls._dialect.DIALECT_NAMESPACE}.{name}"


def complaint_of(check: Callable[[], object]) -> str | None:
    """Run a verifier, and say what is wrong. Its complaint becomes a diagnostic."""
    try:
        return "failed its verifier" if check() is False else None
    except BaseException as error:
        return as_complaint(error)


def as_complaint(error: BaseException) -> str:
    return str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
