"""The `pdl` extension of the transform dialect."""

from ... import ir
from .. import _transform_pdl_extension_ops_gen as _gen
from .._exports import declare_exports
from .._ods_common import Ip, Loc, ValueLike, _cext, add_block, get_op_result_or_value
from .._transform_ops_gen import _Dialect
from .._transform_pdl_extension_ops_gen import *


@_cext.register_operation(_Dialect, replace=True)
class PDLMatchOp(_gen.PDLMatchOp):
    def __init__(
        self,
        result_type: ir.Type,
        target: ValueLike,
        pattern_name: str | ir.Attribute,
        *,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        super().__init__(result_type, target, pattern_name, loc=loc, ip=ip)


@_cext.register_operation(_Dialect, replace=True)
class WithPDLPatternsOp(_gen.WithPDLPatternsOp):
    def __init__(self, target: ValueLike | ir.Type, *, loc: Loc = None, ip: Ip = None) -> None:
        if isinstance(target, ir.Type):
            root, root_type = None, target
        else:
            root = get_op_result_or_value(target)
            root_type = root.type
        super().__init__(root=root, loc=loc, ip=ip)
        add_block(self, [root_type])

    @property
    def body(self) -> ir.Block:  # type: ignore[override]
        return self.regions[0].blocks[0]

    @property
    def bodyTarget(self) -> ir.BlockArgument:
        return self.body.arguments[0]


declare_exports(globals(), with_ir=True)
