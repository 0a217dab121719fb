"""Turns an op with a region into a decorator that builds the region."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, Protocol, overload

from .. import ir
from ..dialects._ods_common import add_block, get_op_result_or_op_results, value_list

__all__ = ["get_op_result_or_op_results", "op_region_builder", "region_op"]

_Terminator = Callable[[list[Any]], object]


class _RegionOp(Protocol):
    @overload
    def __call__(self, body: Callable[..., Any], /) -> Any: ...
    @overload
    def __call__(self, *args: Any, **kwargs: Any) -> Callable[[Callable[..., Any]], Any]: ...


def _as_list(returned: Any) -> list[Any]:
    if isinstance(returned, Iterable) and not isinstance(returned, (ir.Value, str)):
        return list(returned)
    is_op = isinstance(returned, (ir.Operation, ir.OpView))
    return value_list(returned) if is_op or returned is None else [returned]


def op_region_builder(
    op: ir.OpView, op_region: ir.Region, terminator: _Terminator | None = None
) -> Callable[[Callable[..., Any]], Any]:
    """A decorator that runs a function inside the region, and returns the op's results.

    An empty region gets a block whose argument types are the function's annotations.
    """

    def build(body: Callable[..., Any]) -> Any:
        if len(op_region.blocks) == 0:
            types = [p.annotation for p in inspect.signature(body).parameters.values()]
            if not all(isinstance(annotation, ir.Type) for annotation in types):
                raise ValueError(f"each parameter of {body.__name__} needs an MLIR type annotation")
            add_block(op, types, region=list(op.regions).index(op_region))
        block = op_region.blocks[0]
        with ir.InsertionPoint(block):
            returned = body(*block.arguments)
        if terminator is not None:
            with ir.InsertionPoint(op_region.blocks[-1]):
                terminator(_as_list(returned))
        return get_op_result_or_op_results(op)

    return build


def region_op(
    op_constructor: Callable[..., ir.OpView], terminator: _Terminator | None = None
) -> _RegionOp:
    """Wrap an op's constructor as `@op(arguments)`, or plain `@op`, over the body's function."""

    @functools.wraps(op_constructor, updated=())
    def decorator(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and inspect.isfunction(args[0]):
            return decorator()(args[0])
        op = op_constructor(*args, **kwargs)
        return op_region_builder(op, op.regions[0], terminator)

    return decorator
