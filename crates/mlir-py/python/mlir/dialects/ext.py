"""Dialects of your own, as classes. The manual's page on dialects has a tutorial.

>>> class Money(Dialect, name="money"): ...
>>> class AddOp(Money.Operation, name="add", traits=[Trait.PURE]):
...     lhs: Operand[IntegerType[64]]
...     rhs: Operand[IntegerType[64]]
...     sum: Result[IntegerType[64]] = infer_type()
>>> Money.load()
"""

import weakref
from typing import Any, ClassVar

from .. import _native, ir
from .._ir import registry
from ._ext.constraints import Shape, Symbol
from ._ext.fields import arguments_from, infer_type
from ._ext.operation import Operation, Trait
from ._ext.parametric import Attribute, Type

__all__ = [
    "Attribute",
    "Dialect",
    "Operand",
    "Operation",
    "Region",
    "Result",
    "Shape",
    "Successor",
    "Symbol",
    "Trait",
    "Type",
    "arguments_from",
    "infer_type",
]

Operand = ir.Value
Result = ir.OpResult
Region = ir.Region
Successor = ir.Block


class Dialect(ir.Dialect):
    """The base of a dialect. Its members derive from its `Operation`, `Type` and `Attribute`."""

    DIALECT_NAMESPACE: ClassVar[str]
    Operation: ClassVar[Any]
    Type: ClassVar[Any]
    Attribute: ClassVar[Any]
    operations: ClassVar[list[Any]]
    types: ClassVar[list[Any]]
    attributes: ClassVar[list[Any]]
    #: How many classes the dialect had when each context loaded it.
    _loaded: ClassVar["weakref.WeakKeyDictionary[ir.Context, int]"]

    def __init_subclass__(cls, name: str) -> None:
        cls.DIALECT_NAMESPACE = name
        cls.operations, cls.types, cls.attributes = [], [], []
        cls._loaded = weakref.WeakKeyDictionary()
        for base in (Operation, Type, Attribute):
            setattr(cls, base.__name__, type(base.__name__, (base,), {}, dialect=cls))

    @classmethod
    def load(cls, context: ir.Context | None = None, *, reload: bool = False) -> None:
        """Load the dialect into a context, unless it is there. Any number of contexts may have it.

        `reload` is accepted for upstream's sake, and changes nothing.
        """
        context, name = ir.Location.unknown(context).context, cls.DIALECT_NAMESPACE
        members = cls.operations, cls.types, cls.attributes
        count = sum(map(len, members))
        if context not in cls._loaded:
            with context, ir.Location.unknown():
                described = [[member._describe() for member in kind] for kind in members]
            _native.define_dialect(context, name, *described)
            context._definitions += (described,)
            cls._loaded[context] = count
        elif cls._loaded[context] != count:
            raise RuntimeError(
                f"'{name}' has grown since this context loaded it: use a new context"
            )
        registry.replace_dialect(cls)
        for op in cls.operations:
            registry.register_operation(cls, replace=True)(op)
        for member in (*cls.types, *cls.attributes):
            typeid = _native.defined_type_id(member._full_name, member._is_type)
            registry.register_type_caster(typeid, replace=True)(member)
