"""The `builtin` dialect."""

from .. import ir
from ..extras.meta import region_op
from . import _builtin_ops_gen as _gen
from ._builtin_ops_gen import *
from ._builtin_ops_gen import _Dialect
from ._exports import declare_exports
from ._ods_common import Ip, Loc, _cext, add_block


@_cext.register_operation(_Dialect, replace=True)
class ModuleOp(_gen.ModuleOp):
    """A module with an empty body."""

    def __init__(
        self,
        *,
        sym_name: str | ir.StringAttr | None = None,
        sym_visibility: str | ir.StringAttr | None = None,
        loc: Loc = None,
        ip: Ip = None,
    ) -> None:
        super().__init__(sym_name=sym_name, sym_visibility=sym_visibility, loc=loc, ip=ip)
        add_block(self)

    @property
    def body(self) -> ir.Block:
        return self.regions[0].blocks[0]


def _module(
    *,
    sym_name: str | ir.StringAttr | None = None,
    sym_visibility: str | ir.StringAttr | None = None,
    attrs: dict[str, ir.Attribute] | None = None,
    loc: Loc = None,
    ip: Ip = None,
) -> ModuleOp:
    op = ModuleOp(sym_name=sym_name, sym_visibility=sym_visibility, loc=loc, ip=ip)
    for name, attribute in (attrs or {}).items():
        op.attributes[name] = attribute
    return op


module = region_op(_module)


declare_exports(globals(), region_op=region_op, with_ir=True)
