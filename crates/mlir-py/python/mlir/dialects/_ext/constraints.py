"""What an annotation allows, and how its Python values become attributes and back."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import UnionType
from typing import Any, Literal, NewType, TypeVar, Union, get_args, get_origin

from ... import _native, ir
from .description import Constraint

#: Sizes, written `2x?x3`.
Shape = NewType("Shape", list[int])
#: The name of a symbol that is referred to, written `@name`.
Symbol = NewType("Symbol", str)


def is_union(hint: Any) -> bool:
    return get_origin(hint) in (Union, UnionType)


def _derives(hint: Any, base: type) -> bool:
    cls = get_origin(hint) or hint
    return isinstance(cls, type) and issubclass(cls, base)


def _describe(hint: Any) -> str:
    if is_union(hint):
        return " or ".join(map(_describe, get_args(hint)))
    if get_origin(hint):
        return f"{get_origin(hint).__name__}[{', '.join(map(_describe, get_args(hint)))}]"
    return getattr(hint, "__name__", None) or repr(hint)


def _is_exact(hint: Any) -> bool:
    """Whether the hint stands for one value, as `IntegerType[32]` and `32` do."""
    if is_union(hint) or hint is Any or isinstance(hint, TypeVar):
        return False
    return all(map(_is_exact, get_args(hint))) if get_origin(hint) else not isinstance(hint, type)


def _instance(hint: Any) -> Any:
    origin = get_origin(hint)
    return origin.get(*map(_instance, get_args(hint))) if origin else hint


def _matches(hint: Any, value: Any) -> bool:
    if isinstance(hint, TypeVar):
        return _matches(hint.__bound__ or Any, value)
    if is_union(hint):
        return any(_matches(choice, value) for choice in get_args(hint))
    if not get_origin(hint):
        return hint is Any or (isinstance(value, hint) if isinstance(hint, type) else value == hint)
    if not isinstance(value, get_origin(hint)):
        return False
    if _native.defined_parts(value):
        return all(map(_matches, get_args(hint), value.parameters))
    with value.context, ir.Location.unknown():
        return bool(value == _instance(hint))


def _satisfying(hint: Any) -> Constraint:
    return Constraint("satisfying", _describe(hint), lambda value: _matches(hint, value))


def _check_arguments(hint: Any) -> None:
    is_defined = hasattr(get_origin(hint), "parameters")
    if get_origin(hint) and not is_defined and not _is_exact(hint):
        raise TypeError(f"the arguments of {_describe(hint)} must be those of its `get`")


def _mentions_defined(hint: Any) -> bool:
    return hasattr(get_origin(hint), "parameters") or any(map(_mentions_defined, get_args(hint)))


def type_constraint(hint: Any) -> Constraint:
    """The types that an annotation allows. A context must be current."""
    if hint is Any or hint is ir.Type:
        return Constraint("any")
    if isinstance(hint, str):
        return Constraint("exactly", hint)
    if isinstance(hint, TypeVar):
        bound = type_constraint(hint.__bound__ or Any)
        return replace(bound, variable=hint.__name__)
    if is_union(hint):
        return Constraint("any_of", detail=[type_constraint(choice) for choice in get_args(hint)])
    if not _derives(hint, ir.Type):
        raise TypeError(f"{hint!r} does not describe a type")
    _check_arguments(hint)
    if get_origin(hint):
        # A type of the dialect that is being loaded cannot be made yet.
        is_known = not _mentions_defined(hint)
        return Constraint("exactly", str(_instance(hint))) if is_known else _satisfying(hint)
    if "type_name" not in vars(hint):
        return _satisfying(hint)
    if getattr(hint, "_fields", None) == []:
        return Constraint("exactly", f"!{hint.type_name}")
    if hasattr(hint, "get") and list(inspect.signature(hint.get).parameters) == ["context"]:
        return Constraint("exactly", str(hint.get()))
    return Constraint("named", hint.type_name)


@dataclass(frozen=True)
class Form:
    """How an attribute or a parameter with some annotation is checked, made and read."""

    constraint: Callable[[], Constraint]
    make: Callable[[Any, ir.Context], Any] = lambda value, context: value
    read: Callable[[Any], Any] = lambda attribute: attribute

    def attribute(self, value: Any, context: ir.Context) -> ir.Attribute:
        return value if isinstance(value, ir.Attribute) else self.make(value, context)


def _plain(
    kind: str, make: Callable[[Any, ir.Context], Any], read: Callable[[Any], Any] | None = None
) -> Form:
    return Form(lambda: Constraint(kind), make, read or (lambda attribute: attribute.value))


def _integer(value: int, context: ir.Context) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(64, context), value)


_PLAIN_FORMS: dict[Any, Form] = {
    bool: _plain("bool", ir.BoolAttr.get),
    int: _plain("integer", _integer),
    float: _plain("float", ir.FloatAttr.get_f64),
    str: _plain("string", ir.StringAttr.get),
    Symbol: _plain("symbol", ir.FlatSymbolRefAttr.get),
    list[int]: _plain("integers", ir.DenseI64ArrayAttr.get, list),
    Shape: _plain("shape", ir.DenseI64ArrayAttr.get, list),
}


def attribute_form(hint: Any) -> Form:
    for plain, form in _PLAIN_FORMS.items():
        if hint == plain:
            return form
    if get_origin(hint) is Literal:
        keywords = Constraint("keyword", detail=get_args(hint))
        return replace(_PLAIN_FORMS[str], constraint=lambda: keywords)
    if hint is Any or hint is ir.Attribute:
        return Form(lambda: Constraint("any"))
    choices = get_args(hint) if is_union(hint) else [hint]
    if all(_derives(choice, ir.Type) for choice in choices):
        return Form(
            lambda: Constraint("type", detail=type_constraint(hint)),
            lambda value, context: ir.TypeAttr.get(value),
            lambda attribute: attribute.value,
        )
    if not all(_derives(choice, ir.Attribute) for choice in choices):
        raise TypeError(f"{hint!r} does not describe an operand, a result or an attribute")
    if isinstance(hint, type) and hasattr(hint, "parameters") and hasattr(hint, "attr_name"):
        return Form(lambda: Constraint("defined", hint.attr_name))
    for choice in choices:
        _check_arguments(choice)
    return Form(lambda: _satisfying(hint))
