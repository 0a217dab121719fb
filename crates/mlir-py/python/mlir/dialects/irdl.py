"""The `irdl` dialect."""

from .. import _native, ir
from ._exports import declare_exports
from ._irdl_enum_gen import *
from ._irdl_ops_gen import *


def load_dialects(module: ir.Module) -> None:
    """Load the dialects that the module's `irdl.dialect` ops define, into its context."""
    _native.load_irdl_dialects(module.operation)


declare_exports(globals())
