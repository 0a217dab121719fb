"""The `tensor` dialect."""

from collections.abc import Sequence

from .. import ir
from ..extras.meta import region_op
from . import _tensor_ops_gen as _gen
from ._exports import declare_exports
from ._ods_common import Ip, Loc, ValueLike, _cext, split_mixed
from ._tensor_ops_gen import *
from ._tensor_ops_gen import _Dialect


@_cext.register_operation(_Dialect, replace=True)
class EmptyOp(_gen.EmptyOp):
    """An uninitialized tensor. A size that is a value makes that dimension dynamic."""

    def __init__(
        self,
        sizes: Sequence[int | ValueLike],
        element_type: ir.Type,
        *,
        encoding: ir.Attribute | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        dynamic, shape = split_mixed(sizes)
        result = ir.RankedTensorType.get(shape, element_type, encoding, loc)
        super().__init__(result, dynamic, loc=loc, ip=ip)


def empty(
    sizes: Sequence[int | ValueLike],
    element_type: ir.Type,
    *,
    encoding: ir.Attribute | None = None,
    loc: Loc = None,
    ip: Ip = None,
) -> ir.Value:
    return EmptyOp(sizes, element_type, encoding=encoding, loc=loc, ip=ip).result


generate = region_op(_gen.GenerateOp, terminator=lambda values: _gen.YieldOp(*values))


declare_exports(globals(), region_op=region_op, with_ir=True)
