"""What the classes of particular types and attributes share."""

from types import GenericAlias
from typing import Any, ClassVar

from .. import _native
from .._native import TypeID, Uniqued


class _NoTypeID:
    """`static_typeid` of a class that covers several kinds."""

    def __get__(self, instance: object, owner: type) -> Any:
        raise AttributeError(f"{owner.__name__} has no typeid.")


class Concrete(Uniqued):
    """`class X(Base, name=...)` binds X to the native module's kind of that name."""

    __slots__ = ()
    _kind: ClassVar[str]
    static_typeid: ClassVar[TypeID]

    def __class_getitem__(cls, arguments: Any) -> GenericAlias:
        """In a dialect's annotations, `IntegerType[32]` stands for `IntegerType.get(32)`."""
        return GenericAlias(cls, arguments)

    @classmethod
    def _bind(cls, kind: str | None) -> None:
        typeid = None if kind is None else _native.bind_class(kind, cls)
        if kind is not None:
            cls._kind = kind
        if typeid is not None:
            cls.static_typeid = typeid
        elif kind is not None or not hasattr(cls, "_kind"):
            type.__setattr__(cls, "static_typeid", _NoTypeID())

    @classmethod
    def isinstance(cls, other: Any) -> bool:
        """Whether `other` can be cast to this class."""
        return _native.is_of_kind(other, cls._kind)

    def _cast(self, what: str, source: Uniqued) -> None:
        if source.__class__ is not self.__class__ and not self.isinstance(source):
            shown = f"{what.capitalize()}({source})"
            raise ValueError(f"Cannot cast {what} to {type(self).__name__} (from {shown})")
        Uniqued.__init__(self, source)
