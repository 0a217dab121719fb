"""The `affine` dialect."""

from collections.abc import Iterator, Sequence
from typing import Any

from .. import ir
from . import _affine_ops_gen as _gen
from ._affine_enum_gen import *
from ._affine_ops_gen import *
from ._affine_ops_gen import _Dialect
from ._exports import declare_exports
from ._loop import LoopLike
from ._ods_common import (
    VALUE_LIKE,
    Ip,
    Loc,
    ValueLike,
    Values,
    _cext,
    add_block,
    get_default_loc_context,
    value_list,
)


def _bound(
    side: str, bound: object, operands: Values | ValueLike | None, context: ir.Context
) -> tuple[ir.AffineMap, list[ir.Value]]:
    """A loop bound as a map and that map's operands."""
    values = value_list(operands)
    if isinstance(bound, ir.AffineMap):
        if len(values) != bound.n_inputs:
            raise ValueError(
                f"Wrong number of {side} bound operands passed to AffineForOp; "
                f"Expected {bound.n_inputs}, got {len(values)}."
            )
        return bound, values
    if values:
        raise ValueError(f"{side} bound operands go with an AffineMap, not with a concrete bound")
    if isinstance(bound, int):
        return ir.AffineMap.get_constant(bound, context), []
    if isinstance(bound, VALUE_LIKE):
        values = value_list(bound)
        if len(values) != 1:
            raise ValueError(f"Only a single concrete value is supported for the {side} bound.")
        return ir.AffineMap.get_identity(1, context), values
    raise ValueError(f"the {side} bound must be an int, a value or an AffineMap, not {bound!r}")


@_cext.register_operation(_Dialect, replace=True)
class AffineForOp(LoopLike, _gen.AffineForOp):
    """A loop whose bounds are integers, values or maps. Its body is made, and left empty."""

    def __init__(
        self,
        lower_bound: int | ValueLike | ir.AffineMap,
        upper_bound: int | ValueLike | ir.AffineMap | None,
        step: int | ir.Attribute | None = None,
        iter_args: Values | ValueLike | None = None,
        *,
        lower_bound_operands: Values | ValueLike | None = None,
        upper_bound_operands: Values | ValueLike | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        if upper_bound is None:
            lower_bound, upper_bound = 0, lower_bound
        context = get_default_loc_context(loc)
        lower, lower_values = _bound("lower", lower_bound, lower_bound_operands, context)
        upper, upper_values = _bound("upper", upper_bound, upper_bound_operands, context)
        initial = value_list(iter_args)
        types = [value.type for value in initial]
        step = 1 if step is None else step
        super().__init__(
            types, lower_values, upper_values, initial, lower, upper, step, loc=loc, ip=ip
        )
        add_block(self, [ir.IndexType.get(context), *types])


def for_(
    start: int | ValueLike | ir.AffineMap,
    stop: int | ValueLike | ir.AffineMap | None,
    step: int | ir.Attribute | None = None,
    iter_args: Values | None = None,
    *,
    loc: Loc = None,
    ip: Ip = None,
) -> Iterator[Any]:
    """Build a loop's body with a `for` statement that runs once.

    Yields the induction variable, or with `iter_args` also the carried values.
    """
    loop = AffineForOp(start, stop, step, iter_args, loc=loc, ip=ip)
    counter, carried = loop.induction_variable, tuple(loop.inner_iter_args)
    with ir.InsertionPoint(loop.body):
        if not carried:
            yield counter
        else:
            yield counter, carried[0] if len(carried) == 1 else carried


@_cext.register_operation(_Dialect, replace=True)
class AffineIfOp(_gen.AffineIfOp):
    """A conditional on an integer set. Its blocks are made, and left empty."""

    def __init__(
        self,
        cond: ir.IntegerSet,
        results_: Sequence[ir.Type] | None = None,
        *,
        cond_operands: Values | ValueLike | None = None,
        has_else: bool = False,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        operands = value_list(cond_operands)
        if len(operands) != cond.n_inputs:
            raise ValueError(f"expected {cond.n_inputs} condition operands, got {len(operands)}")
        super().__init__(results_ or [], operands, cond, loc=loc, ip=ip)
        add_block(self)
        if has_else:
            add_block(self, region=1)

    @property
    def then_block(self) -> ir.Block:
        return self.regions[0].blocks[0]

    @property
    def else_block(self) -> ir.Block | None:
        blocks = self.regions[1].blocks
        return blocks[0] if len(blocks) else None


declare_exports(globals(), with_ir=True)
