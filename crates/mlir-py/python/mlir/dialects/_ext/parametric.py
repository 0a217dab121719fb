"""The base classes of a user's types and attributes."""

import inspect
from types import GenericAlias
from typing import Any, ClassVar, Self

from ... import _native, ir
from .description import Definition
from .fields import REQUIRED
from .member import Member, complaint_of


class Parametric(Member, _native.Uniqued):
    __slots__ = ()
    _is_type: ClassVar[bool]
    _full_name: ClassVar[str]
    _signature: ClassVar[inspect.Signature]

    def __class_getitem__(cls, parameters: Any) -> GenericAlias:
        return GenericAlias(cls, parameters)

    @classmethod
    def _define(cls, name: str | None, dialect: Any, syntax: str | None) -> str | None:
        full_name = cls._declare(name, dialect, [("syntax", syntax)])
        for index, field in enumerate(cls._fields):
            if (field.role, field.arity, field.default) != ("attribute", "one", REQUIRED):
                raise TypeError(f"the parameter '{field.name}' must be one value, with no default")
            setattr(cls, field.name, property(lambda self, at=index: self.parameters[at]))  # type: ignore[misc]
        if full_name is not None:
            kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
            cls._signature = inspect.Signature(
                [inspect.Parameter(f.name, kind) for f in cls._fields]
            )
            cls._full_name = full_name
            (cls._dialect.types if cls._is_type else cls._dialect.attributes).append(cls)
        return full_name

    @classmethod
    def get(cls, *args: Any, context: ir.Context | None = None, **kwargs: Any) -> Self:
        """The one that has these parameters. Those that do not verify raise `ValueError`."""
        values = cls._signature.bind(*args, **kwargs).args
        held = (value.context for value in values if isinstance(value, _native.Uniqued))
        context = ir.Location.unknown(context or next(held, None)).context
        parameters = [
            f.form.attribute(v, context) for f, v in zip(cls._fields, values, strict=True)
        ]
        return cls(_native.make_defined(context, cls._full_name, cls._is_type, parameters))

    @classmethod
    def isinstance(cls, other: Any) -> bool:
        """Whether `other` can be cast to this class."""
        return bool(other.typeid == _native.defined_type_id(cls._full_name, cls._is_type))

    def __init__(self, cast_from: Any) -> None:
        if not self.isinstance(cast_from):
            raise ValueError(f"Cannot cast {cast_from} to {type(self).__name__}")
        _native.Uniqued.__init__(self, cast_from)

    @property
    def parameters(self) -> list[Any]:
        """The value of each field, in order."""
        return self._read(_native.defined_parts(self)[1])

    @classmethod
    def _read(cls, attributes: list[ir.Attribute]) -> list[Any]:
        return [field.form.read(one) for field, one in zip(cls._fields, attributes, strict=True)]

    @classmethod
    def _describe(cls) -> Definition:
        settings = list(cls._settings)
        if hasattr(cls, "verify_invariants"):
            settings.append(("verify", cls._verify))
        return Definition(cls._name, [field.describe() for field in cls._fields], settings)

    @classmethod
    def _verify(cls: Any, context: ir.Context, attributes: list[ir.Attribute]) -> str | None:
        with context, ir.Location.unknown():
            return complaint_of(lambda: cls.verify_invariants(*cls._read(attributes)))


class Type(Parametric, ir.Type):
    """The base of a type, whose annotated fields are its parameters.

    A static method `verify_invariants` gets their values, and raises `ValueError` to refuse them.
    """

    __slots__ = ()
    _is_type: ClassVar[bool] = True
    type_name: ClassVar[str]

    def __init_subclass__(
        cls, *, name: str | None = None, syntax: str | None = None, dialect: Any = None
    ) -> None:
        if full_name := cls._define(name, dialect, syntax):
            cls.type_name = full_name


class Attribute(Parametric, ir.Attribute):
    """The base of an attribute. It is declared as a `Type` is."""

    __slots__ = ()
    _is_type: ClassVar[bool] = False
    attr_name: ClassVar[str]

    def __init_subclass__(
        cls, *, name: str | None = None, syntax: str | None = None, dialect: Any = None
    ) -> None:
        if full_name := cls._define(name, dialect, syntax):
            cls.attr_name = full_name
