"""Builds the ops that compute a scalar expression."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..... import ir
from .... import _linalg_ops_gen, arith, complex, math
from .scalar_expr import ScalarExpression

# Each function's op for floats, integers, booleans and complex numbers.
_OPS: dict[str, tuple[Any, Any, Any, Any]] = {
    **{
        name: (getattr(math, name), None, None, None)
        for name in ("exp", "log", "ceil", "floor", "round", "sqrt", "rsqrt", "tanh", "erf", "powf")
    },
    "abs": (math.absf, None, None, None),
    "negf": (arith.negf, None, None, complex.neg),
    "reciprocal": (lambda x: arith.divf(arith.constant(x.type, 1.0), x), None, None, None),
    "square": (lambda x: arith.mulf(x, x), lambda x: arith.muli(x, x), None, None),
    "add": (arith.addf, arith.addi, arith.ori, complex.add),
    "sub": (arith.subf, arith.subi, None, complex.sub),
    "mul": (arith.mulf, arith.muli, arith.andi, complex.mul),
    "div": (arith.divf, arith.divsi, None, complex.div),
    "div_unsigned": (None, arith.divui, None, None),
    "max_signed": (arith.maximumf, arith.maxsi, arith.maxsi, None),
    "min_signed": (arith.minimumf, arith.minsi, arith.minsi, None),
    "max_unsigned": (arith.maximumf, arith.maxui, arith.maxui, None),
    "min_unsigned": (arith.minimumf, arith.minui, arith.minui, None),
    "select": (arith.select,) * 4,
}


def _apply(name: str, operands: list[ir.Value]) -> ir.Value:
    type = operands[-1].type
    floats, integers, booleans, complexes = _OPS[name]
    op = None
    if isinstance(type, (ir.IntegerType, ir.IndexType)):
        op = booleans if str(type) == "i1" else integers
    elif isinstance(type, (ir.FloatType, ir.ComplexType)):
        op = floats if isinstance(type, ir.FloatType) else complexes
    if op is None or any(other.type != type for other in operands[-2:]):
        raise ValueError(f"{name} cannot take {', '.join(str(one.type) for one in operands)}")
    return op(*operands)


def _cast(to: ir.Type, value: ir.Value, signed: bool) -> ir.Value:
    match value.type, to:
        case source, _ if source == to:
            return value
        case (ir.IndexType(), ir.IntegerType()) | (ir.IntegerType(), ir.IndexType()):
            return arith.index_cast(to, value)
        case ir.IndexType(), ir.FloatType():
            return _cast(to, arith.index_cast(ir.IntegerType.get_signless(64), value), signed)
        case ir.IntegerType(), ir.FloatType():
            return (arith.sitofp if signed else arith.uitofp)(to, value)
        case ir.FloatType(), ir.IntegerType():
            return (arith.fptosi if signed else arith.fptoui)(to, value)
        case ir.IntegerType(width=old), ir.IntegerType(width=new) if old != new:
            widen = arith.extsi if signed else arith.extui
            return (widen if old < new else arith.trunci)(to, value)
        case ir.FloatType(width=old), ir.FloatType(width=new) if old != new:
            return (arith.extf if old < new else arith.truncf)(to, value)
    raise ValueError(f"{value.type} cannot be cast to {to}")


@dataclass
class Body:
    """What the names in an expression stand for."""

    types: Mapping[str, ir.Type]
    arguments: Mapping[str, ir.Value]
    functions: Mapping[str, str]

    def build(self, expr: ScalarExpression) -> ir.Value:
        if expr.scalar_arg:
            return self.arguments[expr.scalar_arg.arg]
        if expr.scalar_const:
            return arith.constant(None, ir.Attribute.parse(expr.scalar_const.value))
        if expr.scalar_index:
            return _linalg_ops_gen.IndexOp(expr.scalar_index.dim).result
        call: Any = expr.scalar_fn
        name = call.fn_name or self.functions[call.attr_name]
        operands = [self.build(operand) for operand in call.operands]
        if call.type_var is None:
            return _apply(name, operands)
        if call.type_var.name not in self.types:
            raise ValueError(f"no operand gives a type to {call.type_var.name}")
        return _cast(self.types[call.type_var.name], operands[0], name == "cast_signed")
