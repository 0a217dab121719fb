"""Handles whose methods add to a transform script. Importing this gives every handle its class."""

from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

from ... import ir
from ...extras.meta import region_op
from .. import _transform_ops_gen as _gen
from .._exports import declare_exports
from . import (
    AnyOpType,
    AnyParamType,
    AnyValueType,
    ApplyPatternsOp,
    NamedSequenceOp,
    OperationType,
    ParamType,
    YieldOp,
)
from .structured import MatchInterfaceEnum, MatchOp

_Kind = TypeVar("_Kind", bound="Handle")
_OpName = str | type[ir.OpView]


class Handle(ir.Value):
    """A value of a script, with the handle that it came from and those that came from it."""

    def __init__(
        self,
        v: ir.Value,
        *,
        parent: "Handle | None" = None,
        children: Sequence["Handle"] | None = None,
    ) -> None:
        super().__init__(v)
        self.parent = parent
        self.children = list(children or ())

    def _derive(self, kind: type[_Kind], op: ir.OpView) -> _Kind:
        child = kind(op.result, parent=self)
        self.children.append(child)
        return child


def _name(op: Any) -> str:
    return op if isinstance(op, str) else op.OPERATION_NAME


@ir.register_value_caster(AnyOpType.static_typeid)
@ir.register_value_caster(OperationType.static_typeid)
class OpHandle(Handle):
    def get_result(self, indices: Sequence[int] = (0,)) -> "ValueHandle":
        return self._derive(ValueHandle, _gen.GetResultOp(AnyValueType.get(), self, indices))

    def match_ops(self, ops: _OpName | MatchInterfaceEnum | Sequence[_OpName]) -> "OpHandle":
        """The ops inside that have this name, class or interface, or one of several names."""
        if isinstance(ops, str):
            ops = MatchInterfaceEnum.__members__.get(ops, ops)
        if isinstance(ops, MatchInterfaceEnum):
            match = MatchOp(AnyOpType.get(), self, interface=ops)
        elif isinstance(ops, (str, type)):
            match = MatchOp(OperationType.get(_name(ops)), self, ops=[_name(ops)])
        else:
            match = MatchOp(AnyOpType.get(), self, ops=[_name(op) for op in ops])
        return self._derive(OpHandle, match)

    def print(self, name: str | None = None) -> Self:
        _gen.PrintOp(target=self, name=name)
        return self


@ir.register_value_caster(AnyParamType.static_typeid)
@ir.register_value_caster(ParamType.static_typeid)
class ParamHandle(Handle): ...


@ir.register_value_caster(AnyValueType.static_typeid)
class ValueHandle(Handle):
    def get_defining_op(self) -> OpHandle:
        return self._derive(OpHandle, _gen.GetDefiningOp(AnyOpType.get(), self))


def constant_param(value: ir.Attribute | int) -> ParamHandle:
    attribute = ir.AttrBuilder.get("I64Attr")(value, None)
    is_integer = isinstance(attribute.type, ir.IntegerType)
    kind = ParamType.get(attribute.type) if is_integer else AnyParamType.get()
    return ParamHandle(_gen.ParamConstantOp(kind, attribute).result)


def insert_transform_script(
    block_or_insertion_point: ir.Block | ir.InsertionPoint,
    script: Callable[[OpHandle], object],
    dump_script: bool = False,
) -> None:
    """Add a `@__transform_main`, whose body `script` builds from the handle of the payload."""
    point = block_or_insertion_point
    if isinstance(point, ir.Block):
        point = ir.InsertionPoint.at_block_begin(point)
    with ir.Location.unknown(point.block.owner.context):
        main = NamedSequenceOp("__transform_main", [AnyOpType.get()], [], ip=point)
        with ir.InsertionPoint(main.body):
            script(OpHandle(main.bodyTarget))
            YieldOp()
    if dump_script:
        print(main)


# Decorators, which build the op's region from a function.
sequence = region_op(_gen.SequenceOp, terminator=YieldOp)
named_sequence = region_op(NamedSequenceOp, terminator=YieldOp)
apply_patterns = region_op(ApplyPatternsOp)

declare_exports(globals(), apply_patterns=apply_patterns, named_sequence=named_sequence)
