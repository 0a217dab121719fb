"""The `irdl` dialect."""

from collections.abc import Iterable
from typing import Any

from .. import _native, ir
from . import _irdl_ops_gen as _gen
from ._exports import declare_exports
from ._irdl_enum_gen import *
from ._irdl_enum_gen import Variadicity
from ._irdl_ops_gen import *
from ._irdl_ops_gen import _Dialect
from ._ods_common import Ip, Loc, OpMixin, _cext, add_block


@ir.register_attribute_builder("VariadicityArrayAttr")
def _variadicities(kinds: Iterable[Variadicity], context: ir.Context | None) -> ir.Attribute:
    return ir.Attribute.parse(f"#irdl<variadicity_array[{', '.join(map(str, kinds))}]>", context)


class _Definition(OpMixin):
    """A symbol whose body is made, and left empty."""

    def __init__(self, sym_name: str | ir.StringAttr, *, loc: Loc = None, ip: Ip = None) -> None:
        generated: Any = super()
        generated.__init__(sym_name, loc=loc, ip=ip)
        add_block(self)

    @property
    def body(self) -> ir.Block:
        return self.regions[0].blocks[0]


@_cext.register_operation(_Dialect, replace=True)
class DialectOp(_Definition, _gen.DialectOp): ...  # type: ignore[misc]


@_cext.register_operation(_Dialect, replace=True)
class OperationOp(_Definition, _gen.OperationOp): ...  # type: ignore[misc]


@_cext.register_operation(_Dialect, replace=True)
class TypeOp(_Definition, _gen.TypeOp): ...  # type: ignore[misc]


@_cext.register_operation(_Dialect, replace=True)
class AttributeOp(_Definition, _gen.AttributeOp): ...  # type: ignore[misc]


dialect = DialectOp
operation_ = OperationOp
type_ = TypeOp
attribute = AttributeOp


def load_dialects(module: ir.Module) -> None:
    """Load the dialects that the module's `irdl.dialect` ops define, into its context."""
    _native.load_irdl_dialects(module.operation)


declare_exports(globals())
