"""The `ml_program` dialect."""

from collections.abc import Callable

from .. import ir
from . import _ml_program_ops_gen as _gen
from ._exports import declare_exports
from ._function import FunctionLike, Signature, signature_attr
from ._ml_program_ops_gen import *
from ._ml_program_ops_gen import _Dialect
from ._ods_common import Ip, Loc, _cext


@_cext.register_operation(_Dialect, replace=True)
class FuncOp(FunctionLike, _gen.FuncOp):  # type: ignore[misc]
    """A function. `type` is a `FunctionType` or a pair of input and result types."""

    def __init__(
        self,
        name: str,
        type: Signature,
        *,
        visibility: str | ir.StringAttr | None = None,
        body_builder: Callable[["FuncOp"], object] | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        _gen.FuncOp.__init__(
            self, name, signature_attr(type, loc), sym_visibility=visibility, loc=loc, ip=ip
        )
        if body_builder is not None:
            with ir.InsertionPoint(self.add_entry_block()):
                body_builder(self)


declare_exports(globals())
