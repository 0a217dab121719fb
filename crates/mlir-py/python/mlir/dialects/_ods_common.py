"""What `mlir-tblgen`'s output imports, and what the hand-written dialect helpers share."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from .. import ir
from .._mlir_libs import _mlir as _cext
from .._native import default_loc_context as get_default_loc_context

__all__ = [
    "_cext",
    "equally_sized_accessor",
    "get_default_loc_context",
    "get_op_result_or_op_results",
    "get_op_result_or_value",
    "get_op_results_or_values",
    "segmented_accessor",
]

Builder = TypeVar("Builder", bound=Callable[..., ir.Attribute])
Function = TypeVar("Function", bound=Callable[..., Any])

Loc: TypeAlias = ir.Location | None
# `False` leaves the new op detached, even inside a `with InsertionPoint(...)`.
Ip: TypeAlias = ir.InsertionPoint | bool | None
ValueLike: TypeAlias = ir.Operation | ir.OpView | ir.Value
Values: TypeAlias = ir.Operation | ir.OpView | Iterable[ValueLike]
IntLike: TypeAlias = int | ir.IntegerAttr
Ints: TypeAlias = Iterable[IntLike] | ir.ArrayAttr | ir.DenseI64ArrayAttr
# Each entry is known now or at run time; a lone value holds all the entries.
MixedValues: TypeAlias = Sequence[IntLike | ValueLike] | ir.ArrayAttr | ValueLike
Results: TypeAlias = Any

VALUE_LIKE = (ir.Operation, ir.OpView, ir.Value)

# The base of what several op classes share. It is not an `OpView` at run time, so that the
# generated class stays their `__base__`, through which libraries reach the plain constructor.
if TYPE_CHECKING:
    OpMixin = ir.OpView
else:
    OpMixin = object


def or_generated(generated: Callable[..., Any]) -> Callable[[Function], Function]:
    """Pass a call that does not fit the decorated builder to the generated one that it replaces."""

    def decorate(builder: Any) -> Any:
        fits = inspect.signature(builder).bind

        @functools.wraps(builder)
        def either(*args: Any, **kwargs: Any) -> Any:
            chosen = builder
            try:
                fits(*args, **kwargs)
            except TypeError:
                chosen = generated
            return chosen(*args, **kwargs)

        return either

    return decorate


def register_enum_builder(kind: str) -> Callable[[Builder], Builder]:
    """Register a generated builder unless another dialect that shares the enum already did."""

    def register(builder: Builder) -> Builder:
        if not ir.AttrBuilder.contains(kind):
            ir.AttrBuilder.insert(kind, builder)
        return builder

    return register


def segmented_accessor(elements: Any, raw_segments: ir.Attribute, idx: int) -> Any:
    """The operands or results in segment `idx`, given the op's segment sizes."""
    sizes = list(ir.DenseI32ArrayAttr(raw_segments))
    start = sum(sizes[:idx])
    return elements[start : start + sizes[idx]]


def equally_sized_accessor(
    elements: Sequence[Any],
    n_simple: int,
    n_variadic: int,
    n_preceding_simple: int,
    n_preceding_variadic: int,
) -> tuple[int, int]:
    """The start of a group, and the size that all the op's variadic groups share."""
    size, rest = divmod(len(elements) - n_simple, n_variadic)
    if rest:
        raise ValueError(f"{len(elements) - n_simple} values do not split into {n_variadic} groups")
    return n_preceding_simple + n_preceding_variadic * size, size


def get_op_result_or_value(arg: ValueLike | ir.OpResultList) -> ir.Value:
    """A value itself, or the only result of an op."""
    if isinstance(arg, ir.Value):
        return arg
    if isinstance(arg, (ir.Operation, ir.OpView)):
        return arg.operation.result
    if isinstance(arg, ir.OpResultList):
        return arg[0]
    raise TypeError(f"expected a Value or an operation with one result, got {type(arg).__name__}")


def get_op_results_or_values(arg: Values) -> Any:
    """The results of an op, or a sequence as it is: op creation converts its items."""
    if isinstance(arg, (ir.Operation, ir.OpView)):
        return arg.operation.results
    return arg


def get_op_result_or_op_results(op: ir.Operation | ir.OpView) -> Results:
    """The op's only result, its several results, or the op itself if it has none."""
    results = op.operation.results
    if not results:
        return op.opview
    return results[0] if len(results) == 1 else results


def value_list(arg: Values | ValueLike | None) -> list[ir.Value]:
    """Any spelling of zero or more values, as a list."""
    if arg is None:
        return []
    if isinstance(arg, ir.Value):
        return [arg]
    return [get_op_result_or_value(item) for item in get_op_results_or_values(arg)]


def optional_value(arg: ValueLike | None) -> ir.Value | None:
    return None if arg is None else get_op_result_or_value(arg)


def int_list(values: Ints | None) -> list[int]:
    items: Iterable[Any] = () if values is None else values
    return [int(item) for item in items]


def split_mixed(entries: Iterable[Any] | None) -> tuple[list[ir.Value], list[int]]:
    """The run-time values, and the constants with a marker in the place of each value."""
    dynamic, static = [], []
    for entry in () if entries is None else entries:
        if isinstance(entry, VALUE_LIKE):
            dynamic.append(get_op_result_or_value(entry))
            static.append(ir.ShapedType.get_dynamic_size())
        else:
            static.append(int(entry))
    return dynamic, static


def _dispatch_mixed_values(values: Any) -> tuple[list[ir.Value], ValueLike | None, Any]:
    """The run-time values, a lone handle that holds all the entries, and the constants."""
    if isinstance(values, VALUE_LIKE):
        return [], values, None
    if isinstance(values, ir.ArrayAttr):
        return [], None, values
    dynamic, static = split_mixed(values)
    return dynamic, None, ir.DenseI64ArrayAttr.get(static)


def constant_int(value: object) -> int | None:
    """The integer that `value` is known to hold: it is one, or comes from `arith.constant`."""
    if not isinstance(value, VALUE_LIKE):
        return int(value)  # type: ignore[call-overload]
    owner = get_op_result_or_value(value).owner
    if isinstance(owner, ir.Block) or owner.operation.name != "arith.constant":
        return None
    attribute = owner.attributes["value"]
    return attribute.value if isinstance(attribute, ir.IntegerAttr) else None


def add_block(op: ir.OpView, types: Iterable[ir.Type] = (), region: int = 0) -> ir.Block:
    """Append a block whose arguments have the op's location."""
    types = list(types)
    return op.regions[region].blocks.append(*types, arg_locs=[op.location] * len(types))
