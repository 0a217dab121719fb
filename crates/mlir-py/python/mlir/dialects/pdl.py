"""The `pdl` dialect."""

from collections.abc import Mapping, Sequence
from typing import NewType

from .. import ir
from .._ir.types import ConcreteType as _ConcreteType
from .._ir.types import _Mnemonic
from ..extras.meta import region_op
from . import _pdl_ops_gen as _gen
from ._exports import declare_exports
from ._ods_common import (
    Ip,
    Loc,
    ValueLike,
    Values,
    _cext,
    add_block,
    get_default_loc_context,
    value_list,
)
from ._pdl_ops_gen import *
from ._pdl_ops_gen import _Dialect


class PDLType(_ConcreteType):
    """Any type of the dialect."""

    @classmethod
    def isinstance(cls, other: ir.Type) -> bool:
        kinds = (AttributeType, OperationType, RangeType, TypeType, ValueType)
        return any(kind.isinstance(other) for kind in kinds)


class AttributeType(_Mnemonic, name="pdl.attribute"): ...


class OperationType(_Mnemonic, name="pdl.operation"): ...


class TypeType(_Mnemonic, name="pdl.type"): ...


class ValueType(_Mnemonic, name="pdl.value"): ...


class RangeType(_ConcreteType, name="pdl.range"):
    @staticmethod
    def get(element_type: ir.Type, context: ir.Context | None = None) -> "RangeType":
        if not PDLType.isinstance(element_type):
            raise ValueError(f"a PDL range holds a PDL type, not {element_type}")
        element = str(element_type).removeprefix("!pdl.")
        return RangeType(ir.Type.parse(f"!pdl.range<{element}>", context or element_type.context))

    @property
    def element_type(self) -> ir.Type:
        element = str(self).removeprefix("!pdl.range<").removesuffix(">")
        return ir.Type.parse(f"!pdl.{element}", self.context)


OperationTypeT = NewType("OperationTypeT", OperationType)


def op_t() -> OperationTypeT:
    return OperationTypeT(OperationType.get())


@_cext.register_operation(_Dialect, replace=True)
class AttributeOp(_gen.AttributeOp):
    def __init__(
        self,
        valueType: ValueLike | None = None,
        value: ir.Attribute | None = None,
        *,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        result = AttributeType.get(get_default_loc_context(loc))
        super().__init__(result, valueType=valueType, value=value, loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class OperandOp(_gen.OperandOp):
    def __init__(self, type: ValueLike | None = None, *, loc: Loc = None, ip: Ip = None) -> None:
        result = ValueType.get(get_default_loc_context(loc))
        super().__init__(result, valueType=type, loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class OperandsOp(_gen.OperandsOp):
    def __init__(self, types: ValueLike | None = None, *, loc: Loc = None, ip: Ip = None) -> None:
        result = RangeType.get(ValueType.get(get_default_loc_context(loc)))
        super().__init__(result, valueType=types, loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class OperationOp(_gen.OperationOp):
    def __init__(
        self,
        name: str | ir.StringAttr | None = None,
        args: Values | None = None,
        attributes: Mapping[str, ValueLike] | None = None,
        types: Values | None = None,
        *,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        attributes = attributes or {}
        super().__init__(
            OperationType.get(get_default_loc_context(loc)),
            value_list(args),
            value_list(attributes.values()),
            list(attributes),
            value_list(types),
            opName=name,
            loc=loc,
            ip=ip,
        )


@_cext.register_operation(_Dialect, replace=True)
class PatternOp(_gen.PatternOp):
    def __init__(
        self,
        benefit: int | ir.IntegerAttr,
        name: str | ir.StringAttr | None = None,
        *,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        super().__init__(benefit, sym_name=name, loc=loc, ip=ip)
        add_block(self)

    @property
    def body(self) -> ir.Block:
        return self.regions[0].blocks[0]


@_cext.register_operation(_Dialect, replace=True)
class ReplaceOp(_gen.ReplaceOp):
    def __init__(
        self,
        op: ValueLike,
        *,
        with_op: ValueLike | None = None,
        with_values: Values | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        super().__init__(op, value_list(with_values), replOperation=with_op, loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class ResultOp(_gen.ResultOp):
    def __init__(
        self, parent: ValueLike, index: int | ir.IntegerAttr, *, loc: Loc = None, ip: Ip = None
    ) -> None:
        super().__init__(ValueType.get(get_default_loc_context(loc)), parent, index, loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class RewriteOp(_gen.RewriteOp):
    def __init__(
        self,
        root: ValueLike | None = None,
        name: str | ir.StringAttr | None = None,
        args: Values | None = None,
        *,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        super().__init__(value_list(args), root=root, name=name, loc=loc, ip=ip)

    def add_body(self) -> ir.Block:
        return add_block(self)

    @property
    def body(self) -> ir.Block:
        return self.regions[0].blocks[0]


@_cext.register_operation(_Dialect, replace=True)
class TypeOp(_gen.TypeOp):
    def __init__(
        self, constantType: ir.TypeAttr | ir.Type | None = None, *, loc: Loc = None, ip: Ip = None
    ) -> None:
        result = TypeType.get(get_default_loc_context(loc))
        super().__init__(result, constantType=constantType, loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class TypesOp(_gen.TypesOp):
    def __init__(
        self,
        constantTypes: Sequence[ir.TypeAttr | ir.Type] | None = None,
        *,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        result = RangeType.get(TypeType.get(get_default_loc_context(loc)))
        super().__init__(result, constantTypes=constantTypes or [], loc=loc, ip=ip)


# Decorators, which build the op's region from a function.
pattern = region_op(_gen.PatternOp)
rewrite = region_op(RewriteOp)


declare_exports(globals(), region_op=region_op, with_ir=True)
