"""The `scf` dialect."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .. import ir
from . import _scf_ops_gen as _gen
from ._exports import declare_exports
from ._loop import LoopLike
from ._ods_common import (
    Ints,
    Ip,
    Loc,
    Results,
    ValueLike,
    Values,
    _cext,
    add_block,
    get_op_result_or_op_results,
    get_op_result_or_value,
    int_list,
    split_mixed,
    value_list,
)
from ._scf_ops_gen import *
from ._scf_ops_gen import _Dialect
from .arith import ConstantOp as _ConstantOp
from .arith import constant


@_cext.register_operation(_Dialect, replace=True)
class ForOp(LoopLike, _gen.ForOp):
    """A counted loop whose body block is made, and left empty."""

    def __init__(
        self,
        lower_bound: ValueLike,
        upper_bound: ValueLike,
        step: ValueLike,
        iter_args: Values | None = None,
        *,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        initial = value_list(iter_args)
        types = [value.type for value in initial]
        super().__init__(types, lower_bound, upper_bound, step, initial, loc=loc, ip=ip)
        add_block(self, [self.operands[0].type, *types])


def for_(
    start: int | ValueLike,
    stop: int | ValueLike | None = None,
    step: int | ValueLike | None = None,
    iter_args: Values | None = None,
    *,
    loc: Loc = None,
    ip: Ip = None,
) -> Iterator[Any]:
    """Build a loop's body with a `for` statement that runs once; the bounds are as in `range`.

    Yields the induction variable, or with `iter_args` also the carried values and the results.
    """
    if stop is None:
        start, stop = 0, start
    bounds = (start, stop, 1 if step is None else step)
    for bound in bounds:
        if isinstance(bound, float):
            raise ValueError(f"a loop bound must be an integer, not {bound}")
    lower, upper, stride = (
        _ConstantOp.create_index(bound, loc=loc, ip=ip) if isinstance(bound, int) else bound
        for bound in bounds
    )
    loop = ForOp(lower, upper, stride, iter_args, loc=loc, ip=ip)
    counter, carried = loop.induction_variable, tuple(loop.inner_iter_args)
    with ir.InsertionPoint(loop.body):
        if not carried:
            yield counter
        elif len(carried) == 1:
            yield counter, carried[0], loop.results[0]
        else:
            yield counter, carried, loop.results


@_cext.register_operation(_Dialect, replace=True)
class IfOp(_gen.IfOp):
    """A conditional whose blocks are made, and left empty."""

    def __init__(
        self,
        cond: ValueLike,
        results_: Sequence[ir.Type] | None = None,
        *,
        has_else: bool = False,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        super().__init__(results_ or [], cond, loc=loc, ip=ip)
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


@_cext.register_operation(_Dialect, replace=True)
class InParallelOp(_gen.InParallelOp):
    """The terminator of `scf.forall`."""

    def __init__(self, loc: Loc = None, ip: Ip = None) -> None:
        super().__init__(loc=loc, ip=ip)
        add_block(self)

    @property
    def block(self) -> ir.Block:
        return self.regions[0].blocks[0]


@_cext.register_operation(_Dialect, replace=True)
class ForallOp(_gen.ForallOp):
    """A parallel loop nest whose bounds are integers or values."""

    def __init__(
        self,
        lower_bounds: Sequence[int | ValueLike],
        upper_bounds: Sequence[int | ValueLike],
        steps: Sequence[int | ValueLike],
        shared_outs: Values | None = None,
        *,
        mapping: ir.ArrayAttr | Sequence[ir.Attribute] | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        if not len(lower_bounds) == len(upper_bounds) == len(steps):
            raise ValueError("lower bounds, upper bounds and steps must be equally many")
        outputs = value_list(shared_outs)
        types = [value.type for value in outputs]
        dynamic, static = zip(*map(split_mixed, (lower_bounds, upper_bounds, steps)), strict=True)
        arguments = (types, *dynamic, *static, outputs)
        super().__init__(*arguments, mapping=mapping, loc=loc, ip=ip)
        add_block(self, [*[ir.IndexType.get(self.context)] * len(steps), *types])

    @property
    def body(self) -> ir.Block:
        return self.regions[0].blocks[0]

    @property
    def rank(self) -> int:
        return len(self.staticLowerBound)

    @property
    def induction_variables(self) -> ir.BlockArgumentList:
        return self.body.arguments[: self.rank]

    @property
    def inner_iter_args(self) -> ir.BlockArgumentList:
        return self.body.arguments[self.rank :]

    def terminator(self) -> InParallelOp:
        """The body's terminator, which is made if it is missing."""
        operations = self.body.operations
        if len(operations) and isinstance(last := operations[-1], InParallelOp):
            return last
        return InParallelOp(ir.Location.current or self.location, ir.InsertionPoint(self.body))


@_cext.register_operation(_Dialect, replace=True)
class IndexSwitchOp(_gen.IndexSwitchOp):
    """A switch. The builders get the op, and for a case also its position and value."""

    def __init__(
        self,
        results: Sequence[ir.Type],
        arg: ValueLike,
        cases: Ints,
        case_body_builder: Callable[["IndexSwitchOp", int, int], object] | None = None,
        default_body_builder: Callable[["IndexSwitchOp"], object] | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        values = int_list(cases)
        super().__init__(results, get_op_result_or_value(arg), values, len(values), loc=loc, ip=ip)
        for region in range(len(values) + 1):
            add_block(self, region=region)
        if default_body_builder is not None:
            with ir.InsertionPoint(self.default_block):
                default_body_builder(self)
        if case_body_builder is not None:
            for position, value in enumerate(values):
                with ir.InsertionPoint(self.case_block(position)):
                    case_body_builder(self, position, value)

    @property
    def default_region(self) -> ir.Region:
        return self.regions[0]

    @property
    def default_block(self) -> ir.Block:
        return self.default_region.blocks[0]

    @property
    def case_regions(self) -> ir.RegionSequence:
        return self.regions[1:]

    def case_region(self, i: int) -> ir.Region:
        return self.case_regions[i]

    @property
    def case_blocks(self) -> list[ir.Block]:
        return [region.blocks[0] for region in self.case_regions]

    def case_block(self, i: int) -> ir.Block:
        return self.case_region(i).blocks[0]


def index_switch(
    results: Sequence[ir.Type],
    arg: ValueLike,
    cases: Ints,
    case_body_builder: Callable[[IndexSwitchOp, int, int], object] | None = None,
    default_body_builder: Callable[[IndexSwitchOp], object] | None = None,
    loc: Loc = None,
    ip: Ip = None,
) -> Results:
    op = IndexSwitchOp(results, arg, cases, case_body_builder, default_body_builder, loc, ip)
    return get_op_result_or_op_results(op)


declare_exports(globals(), constant=constant, with_ir=True)
