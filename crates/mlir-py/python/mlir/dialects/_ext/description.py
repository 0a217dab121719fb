"""The data that the native module makes a dialect from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

Role = Literal["operand", "result", "attribute", "region", "successor"]
Arity = Literal["one", "optional", "variadic"]


@dataclass(frozen=True)
class Constraint:
    """A set of types or of attributes. The kind is the name of its counterpart in Rust."""

    kind: str
    text: str = ""
    #: The choices, the keywords, the constraint of a type attribute, or the function to satisfy.
    detail: Any = None
    variable: str | None = None


@dataclass(frozen=True)
class Field:
    name: str
    role: Role
    arity: Arity
    constraint: Constraint
    #: A function that makes an attribute's default, or the operand that a successor is passed.
    detail: Any


@dataclass(frozen=True)
class Definition:
    """An op, a type or an attribute."""

    name: str
    fields: Sequence[Field]
    settings: Sequence[tuple[str, Any]]
