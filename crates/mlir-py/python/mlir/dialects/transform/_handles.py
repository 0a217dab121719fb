"""Argument conventions that the transform extensions share."""

from collections.abc import Iterable, Sequence
from typing import Any

from ... import ir
from .._ods_common import VALUE_LIKE, Loc, get_default_loc_context, optional_value, split_mixed
from . import AnyOpType


def any_op(loc: Loc) -> ir.Type:
    return AnyOpType.get(get_default_loc_context(loc))


def typed_arguments(
    arguments: Sequence[Any], defaults: Sequence[ir.Type], operands: int = 1
) -> list[Any]:
    """Complete `(result types..., operands...)`, where the caller may leave all the types out."""
    if len(arguments) == operands and not isinstance(arguments[0], ir.Type):
        return [*defaults, *arguments]
    types = arguments[: len(defaults)]
    if len(arguments) == len(defaults) + operands and all(isinstance(t, ir.Type) for t in types):
        return list(arguments)
    raise TypeError(f"expected {operands} operand(s), after {len(defaults)} result type(s) or none")


def split_packed(sizes: Any) -> tuple[list[ir.Value], ir.Value | None, list[int] | None]:
    """As `split_mixed`, with a lone handle that holds all the sizes in the middle."""
    if sizes is None or isinstance(sizes, VALUE_LIKE):
        return [], optional_value(sizes), None
    dynamic, static = split_mixed(sizes)
    return dynamic, None, static


def split_scalable(
    sizes: Iterable[Any] | None,
) -> tuple[list[ir.Value], list[int], list[bool]]:
    """As `split_mixed`, and which sizes are scalable: those written in a list of their own."""
    entries = [] if sizes is None else list(sizes)
    scalable = [isinstance(entry, (list, tuple)) for entry in entries]
    if any(len(entry) != 1 for entry in entries if isinstance(entry, (list, tuple))):
        raise ValueError("a scalable size is a list of one size")
    plain = [entry[0] if boxed else entry for entry, boxed in zip(entries, scalable, strict=True)]
    return *split_mixed(plain), scalable
