"""The annotated fields of a class."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from types import NoneType
from typing import Any, ClassVar, get_args, get_origin

from ... import ir
from .constraints import Form, attribute_form, is_union, type_constraint
from .description import Arity, Constraint, Field, Role

REQUIRED: Any = inspect.Parameter.empty
_ROLES: dict[Any, Role] = {
    ir.Value: "operand",
    ir.OpResult: "result",
    ir.Region: "region",
    ir.Block: "successor",
}


@dataclass(frozen=True)
class _Marker:
    operand: str | None = None


def infer_type() -> Any:
    """As the value of a result's field: its type is inferred instead of being given."""
    return _Marker()


def arguments_from(operand: str) -> Any:
    """As the value of a successor's field: its block gets the values of this operand."""
    return _Marker(operand)


@dataclass(frozen=True)
class Declared:
    """One field, as its class has it."""

    name: str
    role: Role
    arity: Arity
    #: What an operand's or a result's type must be.
    hint: Any
    form: Form
    default: Any

    @property
    def is_inferred(self) -> bool:
        return self.default == _Marker()

    def describe(self) -> Field:
        """A context must be current."""
        constraint = Constraint("any")
        detail: object = None
        if self.role == "attribute":
            constraint = self.form.constraint()
            if self.default is not REQUIRED and self.default is not None:
                detail = self._make_default
        elif self.role == "successor":
            detail = self.default.operand if isinstance(self.default, _Marker) else None
        elif self.role != "region":
            constraint = type_constraint(self.hint)
        return Field(self.name, self.role, self.arity, constraint, detail)

    def _make_default(self, context: ir.Context) -> ir.Attribute:
        with context:
            default = self.default() if callable(self.default) else self.default
            return self.form.attribute(default, context)


def _declare(name: str, hint: Any, default: Any) -> Declared:
    arity: Arity = "one"
    if is_union(hint) and len(get_args(hint)) == 2 and NoneType in get_args(hint):
        arity, (hint,) = "optional", (arg for arg in get_args(hint) if arg is not NoneType)
    elif get_origin(hint) is Sequence:
        arity, (hint,) = "variadic", get_args(hint)
    role = _ROLES.get(get_origin(hint) or hint, "attribute")
    if arity == "variadic" and role == "attribute":
        raise TypeError("an attribute cannot be variadic: use list[int] or ArrayAttr")
    if arity != "one" and role in ("region", "successor"):
        raise TypeError(f"a {role} cannot be {arity}")
    if isinstance(default, _Marker):
        fits = role == ("successor" if default.operand else "result")
    elif default is None:
        fits = arity == "optional"
    else:
        fits = default is REQUIRED or (role, arity) == ("attribute", "one")
    if not fits:
        raise TypeError(f"this {role} cannot have that default")
    if role == "attribute":
        return Declared(name, role, arity, hint, attribute_form(hint), default)
    inner = get_args(hint)[0] if get_args(hint) else Any
    return Declared(name, role, arity, inner, attribute_form(Any), default)


def declared_fields(cls: type) -> list[Declared]:
    """The fields of the class's bases, and then its own."""
    fields = [field for base in cls.__bases__ for field in getattr(base, "_fields", ())]
    for name, hint in inspect.get_annotations(cls, eval_str=True).items():
        if ClassVar not in (hint, get_origin(hint)):
            try:
                fields.append(_declare(name, hint, vars(cls).get(name, REQUIRED)))
            except TypeError as error:
                raise TypeError(f"the field '{name}' of {cls.__name__}: {error}") from None
    return fields
