"""The `smt` dialect."""

from collections.abc import Iterable, Sequence
from typing import Self

from .. import _native, ir
from .._ir.types import ConcreteType, _Mnemonic
from ..extras.meta import region_op
from . import _smt_ops_gen as _gen
from ._exports import declare_exports
from ._ods_common import Ip, Loc, ValueLike
from ._smt_enum_gen import *
from ._smt_ops_gen import *


class BoolType(_Mnemonic, name="smt.bool"): ...


class IntType(_Mnemonic, name="smt.int"): ...


class BitVectorType(ConcreteType, name="smt.bv"):
    @classmethod
    def get(cls, width: int, context: ir.Context | None = None) -> Self:
        return cls._parse(f"!smt.bv<{width:d}>", context)


def bool_t() -> BoolType:
    return BoolType.get()


def bv_t(width: int) -> BitVectorType:
    return BitVectorType.get(width)


def export_smtlib(
    module: ir.Module | ir.Operation | ir.OpView,
    inline_single_use_values: bool = False,
    indent_let_body: bool = False,
) -> str:
    """The SMT-LIB script of each solver in the module."""
    return _native.to_smtlib(module.operation, inline_single_use_values, indent_let_body)


def _solver(
    inputs: Iterable[ValueLike] | None = None,
    results: Sequence[ir.Type] | None = None,
    loc: Loc = None,
    ip: Ip = None,
) -> ir.OpView:
    return _gen.SolverOp(results or [], inputs or [], loc=loc, ip=ip)


solver = region_op(_solver, terminator=_gen.YieldOp)


declare_exports(globals(), region_op=region_op)
