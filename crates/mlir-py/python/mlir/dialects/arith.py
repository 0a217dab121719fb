"""The `arith` dialect."""

from array import array
from typing import Any

from .. import ir
from . import _arith_ops_gen as _gen
from ._arith_enum_gen import *
from ._arith_ops_gen import *
from ._arith_ops_gen import _Dialect
from ._exports import declare_exports
from ._ods_common import Ip, Loc, _cext, get_default_loc_context


def _literal(result: ir.Type | None, value: Any) -> ir.Attribute:
    if isinstance(value, ir.Attribute):
        return value
    if result is None:
        raise TypeError("a constant needs a result type unless its value is an Attribute")
    result = result.maybe_downcast()
    if isinstance(result, ir.FloatType):
        return ir.FloatAttr.get_unchecked(result, value)
    if isinstance(result, ir.ShapedType):
        if isinstance(value, (int, float)):
            return ir.DenseElementsAttr.get_splat(result, _literal(result.element_type, value))
        return ir.DenseElementsAttr.get(value, type=result, context=result.context)
    return ir.IntegerAttr.get(result, value)


@_cext.register_operation(_Dialect, replace=True)
class ConstantOp(_gen.ConstantOp):
    """A constant made from a Python number, an array or an attribute."""

    def __init__(
        self,
        result: ir.Type | None,
        value: "int | float | ir.Attribute | array[Any]",
        *,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        super().__init__(_literal(result, value), loc=loc, ip=ip)

    @classmethod
    def create_index(cls, value: int, *, loc: Loc = None, ip: Ip = None) -> "ConstantOp":
        return cls(ir.IndexType.get(get_default_loc_context(loc)), value, loc=loc, ip=ip)

    @property
    def type(self) -> ir.Type:
        return self.results[0].type

    @property
    def literal_value(self) -> int | float:
        value = self.value
        if isinstance(value, (ir.IntegerAttr, ir.BoolAttr, ir.FloatAttr)):
            return value.value
        raise ValueError("only integer and float constants have literal values")


def constant(
    result: ir.Type | None,
    value: "int | float | ir.Attribute | array[Any]",
    *,
    loc: Loc = None,
    ip: Ip = None,
) -> ir.Value:
    return ConstantOp(result, value, loc=loc, ip=ip).result


declare_exports(globals(), with_ir=True)
